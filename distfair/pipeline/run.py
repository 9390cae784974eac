"""A run from start to end: data → model → plan → prices → shards → tables → gate → report → MLflow."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

from distfair.data.inputs import Call
from distfair.errors import TrackingError
from distfair.execution.session import session_for
from distfair.gate.series import open_series
from distfair.job.schema import Job
from distfair.pipeline import recording
from distfair.pipeline.checks import check_output
from distfair.pipeline.completing import complete
from distfair.pipeline.evaluation import evaluations_of
from distfair.report.page import write_page
from distfair.runs.lock import locked
from distfair.runs.run import Run, write_record
from distfair.storage.folder import Folder
from distfair.tracking import mirror, store


def execute(
    job: Job,
    out: str | os.PathLike[str] | None,
    show: Callable[[Run], None] = lambda _: None,
    call: Call | None = None,
    generated: bool = False,
) -> Run:
    """`show` gets the results as soon as they exist. MLflow failing harms none of them: see `tracking_error`."""
    chosen = Folder(out) if out else None
    check_output(job, chosen)
    with (
        store.warmed_up(store.uri_of(job)) if job.tracking.enabled else nullcontext(),
        session_for(job.cluster) as session,
        evaluations_of(job, session, job.runs_folder, call) as evaluations,
        locked(folder := chosen or recording.default_folder(job, evaluations)) as check_lock,
    ):
        run = recording.start_or_resume(folder, job, evaluations)
        run.record.data.generated = generated
        series = open_series(job, folder, run.record) if job.gate else None
        with _mirrored(job, run):
            complete(run, evaluations, check_lock)
            try:
                if series:
                    series.judge(run)
            except TrackingError as error:
                run.tracking_error = str(error)
            write_record(folder, run.record)
            show(run)
            write_page(run)
    return run


@contextmanager
def _mirrored(job: Job, run: Run) -> Iterator[None]:
    """MLflow shows the run while it goes on, and then its results or its failure."""
    if not job.tracking.enabled:
        yield
        return
    with ThreadPoolExecutor(1) as background:
        starting = background.submit(_send, job, Run(run.folder, run.record.model_copy(update={"status": "running"})))
        try:
            yield
        except BaseException:
            if not starting.result():
                _send(job, run)
            raise
    run.tracking_error = _send(job, run) or run.tracking_error


def _send(job: Job, run: Run) -> str | None:
    try:
        mirror.send(run, store.uri_of(job))
    except TrackingError as error:
        return str(error)
    return None
