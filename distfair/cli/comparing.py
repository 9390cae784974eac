"""Commands that compare runs, or follow a series of nights."""

from contextlib import nullcontext
from typing import Annotated

import typer

from distfair.cli.jobs import GateFailed
from distfair.cli.runs import Format, FormatOption, RunArgument, UriOption, _print, _send
from distfair.errors import InputError


def compare(
    folders: Annotated[
        list[str], typer.Argument(metavar="BASE NEW...", help="Run folders. The first is the one to beat.")
    ],
    gate: Annotated[str | None, typer.Option(metavar="FILE", help="A YAML file that holds `rules:`.")] = None,
    form: FormatOption = Format.text,
) -> None:
    """Show the differences between runs. Exits with 1 if a gate fails."""
    if len(folders) < 2:
        raise InputError("compare: needs at least two run folders. Give the one to beat first.")
    from distfair.report import changes
    from distfair.runs.run import Run

    found = changes.compare(*map(Run.open, folders), gate=gate)
    if isinstance(found, changes.ModelChanges):
        _print(form, found.blocks(), {"comparison": found.table})
        return
    verdict = found.verdict and found.verdict.model_dump(mode="json")
    _print(form, found.blocks(), {"differences": found.differences, "providers": found.providers}, gate=verdict)
    if found.verdict and found.verdict.outcome == "failed":
        raise GateFailed


def trend(
    folder: Annotated[str, typer.Argument(metavar="RUNS", help="The folder that holds the run folders.")] = "runs",
    name: Annotated[str | None, typer.Option(help="Only the runs of this job.")] = None,
    metric: str = "ndcg",
    cell: str = "none",
    segment: str = "all",
    form: FormatOption = Format.text,
) -> None:
    """Show a metric night by night, for each job."""
    from distfair.gate.history import runs_in
    from distfair.gate.trend import trend as trend_over
    from distfair.job.load import load_cell
    from distfair.report.changes import trend_tables
    from distfair.storage.folder import Folder

    what = f"{metric} at {cell}, for {segment}"
    nights = trend_over(runs_in(Folder(folder), name), [metric], load_cell(cell), segment)
    if nights.is_empty():
        raise InputError(f"{folder}: holds no finished run with {what}. Check the folder and the options.")
    _print(form, [*trend_tables(nights, what)], {"trend": nights})


def accept(folder: RunArgument, uri: UriOption = None) -> None:
    """Make a run the gate's baseline, after a change that you meant."""
    from distfair.runs.run import Run
    from distfair.tracking import store

    run = Run.open(folder)
    is_tracked = bool(uri or run.record.job["tracking"]["enabled"])
    # MLflow starts in its own process meanwhile.
    with store.warmed_up(uri or "") if is_tracked else nullcontext():
        from distfair.gate import series
        from distfair.report.page import write_page

        series.accept(run)
        print(f"Later runs are now compared with {run.folder.shown}")
        write_page(run)
        if is_tracked:
            _send(run, uri)
