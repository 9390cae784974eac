"""The command that turns a setting of a run into a policy to serve."""

from typing import Annotated

import typer

from distfair.cli.jobs import show
from distfair.cli.runs import RunArgument


def export(
    run: RunArgument,
    cell: Annotated[str, typer.Option(help="The setting, as the run prints it: balance:0.2, or far:0.5.")],
    out: Annotated[str, typer.Option(metavar="DIR", help="A new folder, or an earlier export to replace.")],
) -> None:
    """Write one setting as a policy to serve, with test vectors."""
    from distfair.api import exporting
    from distfair.storage.folder import Folder

    policy = exporting.export(run, cell, out)
    show(f"Wrote {policy.cell} to {Folder(out).shown}. Serve it with distfair.load_policy(DIR).rerank(items, scores).")
    if policy.cell.count(","):
        show("The run added noise to the scores first. The policy does not: add it before you call rerank.")
