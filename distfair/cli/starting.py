"""Commands for the first minutes."""

import json
import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from distfair.cli.jobs import NoTrack, Out, Providers, Workers, execute, job_from, show
from distfair.errors import InputError

DEMO_JOB = """\
# Generated data: taste clusters, a long tail, and providers of unequal size.
name: demo
data:
  interactions: interactions.csv
  providers: providers.csv
  users: users.csv
  heldout_users: 0.25
model: {kind: mult-vae, epochs: 25}
"""

NEW_JOB = """\
# Run it with `distfair run {file}`. Add --dry-run to see its cost first.
data:
{data}
{providers}
  # users: {{path: users.csv, segments: [country]}}
{rest}"""

MODEL_AND_SWEEP = """
model:
{model}

evaluate: {{rounds: 100, candidates: 100, k: 10, budget: 0.05}}

# Without a sweep, each policy that suits the model is tried alone. With one, each noise meets each re-ranker.
# sweep:
#   noise: [none, {{kind: gumbel, scale: [0.1, 0.3]}}]
#   rerank: [none, {{kind: far, lambda: auto}}, {{kind: balance, lambda: auto}}]
"""


def demo(out: Out = None, workers: Workers = None, no_track: NoTrack = False) -> None:
    """See the whole product on generated data, offline."""
    from distfair.data.generated import generate
    from distfair.storage.folder import Folder

    folder = Folder("runs/demo-data")
    for name, frame in generate().items():
        folder.write(f"{name}.csv", frame.write_csv().encode())
    folder.write("demo.yaml", DEMO_JOB.encode())
    execute(job_from(f"{folder}/demo.yaml", None, None, workers, no_track), out, generated=True)
    print(f"Job        {folder.shown}/demo.yaml")


def init(
    data: Annotated[str, typer.Argument(help="A table of interactions, of scores, or of lists that were served.")],
    providers: Providers = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The job file; named after the data if omitted.")
    ] = None,
) -> None:
    """Write a short, commented job file for this data."""
    job = job_from(data, providers, None)
    file = out or Path(f"{job.name}.yaml")
    if file.exists():
        raise InputError(f"{file}: exists already. Choose another name with --out.")
    from distfair.data.survey import survey
    from distfair.storage.redaction import redact

    def quoted(path: str) -> str:
        """JSON's quoting is YAML's too."""
        return json.dumps(
            os.path.relpath(path, file.parent) if Path(path).is_absolute() else redact(path), ensure_ascii=False
        )

    assert job.data.interactions
    found, source = survey(job.data), quoted(job.data.interactions.path)
    size = f"{found.rows:,} rows, {found.users:,} users, {found.items:,} items"
    if found.role == "served":
        lines, model = [f"served: {source}  # {size}", "# truth: truth.csv  # what users went on to choose"], None
    elif found.role == "scores":
        lines = [
            "# truth: truth.csv      # what users went on to choose, for ndcg and recall",
            "# history: history.csv  # for classes and pfar",
            "columns: {}  # names that are not the usual ones, as in {user: visitor}",
        ]
        model = f"  scores: {source}  # {size}"
    else:
        lines = [f"interactions: {source}  # {size}"]
        if found.ratings:
            lines.append(
                "# min_rating: 4  # ratings run from {:g} to {:g}; all count unless this is set".format(*found.ratings)
            )
        if found.has_times:
            lines.append("split: {by: time, share: 0.1}  # the latest tenth is truth; or {by: last}, or {by: users}")
        else:
            lines += [
                f"min_user_items: {found.min_user_items}",
                f"heldout_users: {found.heldout_users}  # a share or a count, for validation and for test each",
            ]
        model = "  kind: mult-vae  # or ease, item-knn, user-knn, wrmf, rank-als, popularity"
    owners = (
        f"  providers: {quoted(job.data.providers.path)}"
        if job.data.providers
        else "  # providers: brands.csv  # item and provider; or {random: 10}"
    )
    name = shlex.quote(str(file))
    file.parent.mkdir(parents=True, exist_ok=True)
    tables, rest = "\n".join(f"  {line}" for line in lines), MODEL_AND_SWEEP.format(model=model) if model else ""
    file.write_text(NEW_JOB.format(file=name, data=tables, providers=owners, rest=rest), "utf-8")
    columns = ", ".join(f"{field} is {column!r}" for field, column in found.columns.items())
    show(f"Read {size}; {columns}.\nWrote {file}. Next: distfair run {name}")
