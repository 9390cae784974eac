"""A run from start to end: job → data → model → shards → tables → gate → report → MLflow."""

import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from distfair import components
from distfair.analysis import across_lists
from distfair.errors import InputError, TrackingError
from distfair.execution import cluster
from distfair.gate import series
from distfair.job.schema import Job
from distfair.models import obtain
from distfair.planning.evaluation import Evaluation, metrics_of, read_inputs
from distfair.report.page import write_page
from distfair.runs import writing
from distfair.runs.lock import locked
from distfair.runs.run import Run, write_record
from distfair.storage.folder import Folder
from distfair.tracking import mirror, store


def check(job: Job, out: Folder | None) -> None:
    """Whatever can be refused before the data are read."""
    series.check(job, [*map(components.short_name, metrics_of(job)), *across_lists.METRICS])
    if job.tracking.enabled:
        store.uri_of(job)
    target = out or Folder(job.runs_folder)
    try:
        if target.is_local:
            nearest = next(path for path in (Path(target.root), *Path(target.root).parents) if path.exists())
            tempfile.TemporaryFile(dir=nearest).close()
        if out:
            writing.earlier_record(out, job)
    except OSError as error:
        raise InputError(f"{target}: cannot be written ({error.strerror or error}). Choose another folder.") from None
    cluster.check(job.cluster)


def prepare(job: Job, timings: dict[str, float]) -> Evaluation:
    with writing.timed(timings, "read"):
        dataset, model = read_inputs(job)
    with writing.timed(timings, "model"):
        return Evaluation(dataset, model or obtain.train(dataset))


def execute(
    job: Job, out: str | os.PathLike[str] | None, show: Callable[[Run], None] = lambda _: None, generated: bool = False
) -> tuple[Run, TrackingError | None]:
    """`show` gets the results as soon as they exist. MLflow failing harms none of them, so that is returned."""
    folder, timings = Folder(out) if out else None, dict[str, float]()
    check(job, folder)
    evaluation = prepare(job, timings)
    evaluation.facts.generated = generated
    people = evaluation.population
    evaluation.membership = people.groups.membership(people.users, (people.users["fold"] == "report").to_numpy())
    folder = folder or writing.default_folder(job, evaluation.hashes["evaluation"])
    with locked(folder) as check_lock, ThreadPoolExecutor(1) as background:
        run = writing.start_or_resume(folder, evaluation, timings)
        problem, nights = None, series.open_series(job, folder, run.record) if job.gate else None
        # MLflow takes seconds to start, so it does that while the shards are evaluated.
        starting = background.submit(_track, job, Run(folder, run.record.model_copy(update={"status": "running"})))
        try:
            writing.complete(run, evaluation, check_lock)
        except BaseException:
            if not starting.result():
                _track(job, run)
            raise
        try:
            if nights:
                nights.judge(run)
        except TrackingError as error:
            problem = error
        finally:
            write_record(folder, run.record)
            show(run)
            write_page(run)
            starting.result()
            problem = _track(job, run) or problem
    return run, problem


def _track(job: Job, run: Run) -> TrackingError | None:
    try:
        if job.tracking.enabled:
            run.mlflow_run = mirror.send(run, store.uri_of(job))
    except TrackingError as error:
        return error
    return None
