"""Functions that make or open a run folder."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from distfair.api.arguments import TABLES, given, speaking_of_arguments
from distfair.data.inputs import Call
from distfair.display import console
from distfair.display.formats import Block
from distfair.job.load import JobLike, load_job, overrides_of
from distfair.job.schema import Job
from distfair.pipeline.run import execute
from distfair.report.overview import overview
from distfair.report.page import Displayed
from distfair.runs.run import Run

Place = str | os.PathLike[str]


class Result(Run, Displayed):
    """A finished run. Each table of its folder is a Polars frame, such as `summary`, and `record` is its run.json."""

    def blocks(self) -> list[Block]:
        return overview(self)


def run(
    job: JobLike,
    *,
    out: Place | None = None,
    providers: Any = None,
    workers: int | str | None = None,
    track: bool | None = None,
    set: Mapping[str, Any] | None = None,
) -> Result:
    """Evaluate a job, and write its run folder. Running it again resumes.

    Args:
        job: A job file, a mapping of the same keys, or a table of interactions.
        out: The run folder. One under `runs/` if omitted.
        providers: A table of items and their providers, in place of the job's.
        workers: The number of Ray actors, or 0 to evaluate in this process.
        track: False keeps the run from MLflow.
        set: Values for dotted keys, as in `{"evaluate.k": 20}`.

    Returns:
        The run. A failed gate raises nothing: read `record.gate`. Nor does MLflow being down: read `tracking_error`.

    Example:
        job = {"data": {"truth": "truth.csv"}, "model": {"scores": "scores.csv"}, "sweep": {"rerank": ["equity"]}}
        result = distfair.run(job, out="runs/shop", track=False)
        print(result.decision)
    """
    return _result(load_job(job, overrides_of(providers, workers, track, set)), out)


def audit(
    served: Any,
    *,
    truth: Any = None,
    providers: Any = None,
    users: Any = None,
    history: Any = None,
    out: Place | None = None,
    k: int | Sequence[int] | None = None,
    metrics: Sequence[Any] | None = None,
    unlisted: str | None = None,
    columns: Mapping[str, Any] | None = None,
    workers: int | str | None = None,
    track: bool | None = None,
    set: Mapping[str, Any] | None = None,
) -> Result:
    """Make a run folder from a log of what was shown.

    Args:
        served: The log: user, item, position, and a request id or a time. A label column in it is truth too.
        truth: What users went on to choose.
        providers: Items and their providers. `{"path": table, "groups": ["tier"]}` also makes groups of them.
        users: Users' attributes, for segments.
        history: What users had chosen before, for classes and popularity.
        out: The run folder. One under `runs/` if omitted.
        k: How many places of a list count, or several cut-offs. All of them if omitted.
        metrics: Further metrics, by name or as objects.
        unlisted: Whether users with truth and no list count as a `"miss"`, or you `"skip"` them.
        columns: Unusual names of columns, as in `{"user": "visitor"}`.
        workers: The number of Ray actors, or 0 to evaluate in this process.
        track: False keeps the run from MLflow.
        set: Values for a job's dotted keys, as in `{"evaluate.patience": 0.7}`.

    Returns:
        The run, with one cell: the lists as they were served.

    Example:
        result = distfair.audit("served.csv", providers="brands.csv", track=False)
        print(result.summary.filter(metric="provider_gini"))
    """
    data = given(
        served=served,
        truth=truth,
        providers=providers,
        users=users,
        history=history,
        unlisted=unlisted,
        columns=columns,
    )
    job = {"name": "audit", "data": data, "evaluate": given(k=k, metrics=metrics)}
    with speaking_of_arguments("served", *TABLES, "k", "metrics", "unlisted", "columns"):
        return _result(load_job(job, overrides_of(None, workers, track, set)), out, Call(TABLES | {"served": "served"}))


def open_run(folder: Place) -> Result:
    """Open a finished run.

    Args:
        folder: Its run folder, from this release or any earlier one.

    Returns:
        The run, as `run` returned it.

    Example:
        print(distfair.open_run("runs/shop").summary)
    """
    return Result.open(folder)


def _result(job: Job, out: Place | None, call: Call | None = None) -> Result:
    finished = execute(job, out, call=call)
    result = Result(finished.folder, finished.record)
    vars(result).update(vars(finished))
    if problem := finished.tracking_error:
        console.note(f"{problem}. The results are safe; `distfair track {finished.folder}` sends them later.")
    return result
