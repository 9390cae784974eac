"""Fill a run folder: start it or resume it, and never mix two jobs in it."""

import importlib.metadata
import json
import os
import platform
import re
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime

from distfair import __version__
from distfair.analysis import across_lists
from distfair.display import console
from distfair.errors import InputError, RunError
from distfair.execution import cluster
from distfair.execution.worker import Outcome, Setup
from distfair.job.schema import Job
from distfair.planning.evaluation import Evaluation
from distfair.runs.ledger import LEDGER_FILE, Ledger, is_intact, shard_file
from distfair.runs.record import MetricFacts, Record
from distfair.runs.run import RECORD_FILE, Run, read_record, write_record
from distfair.runs.tables import write_tables
from distfair.runs.totals import Totals
from distfair.storage.digests import digest
from distfair.storage.folder import UNFINISHED, Folder
from distfair.storage.redaction import redact

LIBRARIES = ("torch", "numpy", "numba", "polars", "pyarrow", "ray", "mlflow")


def default_folder(job: Job, evaluation: str) -> Folder:
    """The same job on the same data comes back to the same folder, and so resumes."""
    name = re.sub(r"[^\w.-]+", "-", job.name)[:60].strip(".-")
    return Folder(job.runs_folder) / f"{name}-{evaluation[:10]}"


def earlier_record(folder: Folder, job: Job, hashes: dict[str, str] | None = None) -> Record | None:
    """Of this job's earlier start in the folder. Without `hashes`, only its settings are compared."""
    if not folder.has(RECORD_FILE):
        if any(not name.startswith(".") for name in folder.names()):
            raise InputError(f"{folder}: holds files that are not a run's. Choose a new or empty folder for --out.")
        return None
    record, settings = read_record(folder), _resolved(job)
    differing = [f"{key} settings" for key in ("seed", "evaluate", "sweep") if record.job[key] != settings[key]]
    differing += [key for key in ("data", "model") if hashes and record.hashes[key] != hashes[key]]
    if differing or (hashes and hashes != record.hashes):
        what = " and ".join(differing) or "code or shard size"
        raise InputError(f"{folder}: holds the results of a job with other {what}. Choose another --out, or remove it.")
    return record


def _resolved(job: Job) -> dict:
    where = {
        "runs": job.runs_folder,
        "tracking": job.tracking.model_copy(update={"uri": job.tracking.uri or os.environ.get("MLFLOW_TRACKING_URI")}),
    }
    return json.loads(redact(job.model_copy(update=where).model_dump_json()))


def start_or_resume(folder: Folder, evaluation: Evaluation, timings: dict[str, float]) -> Run:
    job = evaluation.job
    record = earlier_record(folder, job, evaluation.hashes) or _new_record(evaluation)
    # What does not decide the numbers may have changed since an earlier start.
    record.name, record.job, record.data = job.name, _resolved(job), evaluation.facts
    record.timings = timings | record.timings
    return Run(folder, record)


def _new_record(evaluation: Evaluation) -> Record:
    job, cells = evaluation.job, evaluation.sweep()
    facts = evaluation.setup_for(cells).plan.metric_facts()
    metrics = {name: MetricFacts(better=better, meaning=meaning) for name, (better, meaning) in facts.items()}
    versions = {name: importlib.metadata.version(name) for name in LIBRARIES}
    return Record(
        id=uuid.uuid4().hex,
        name=job.name,
        started=datetime.now(UTC),
        night=date.fromisoformat(os.environ.get("DISTFAIR_DATE") or str(date.today())),
        job=_resolved(job),
        hashes=evaluation.hashes,
        versions={"distfair": __version__, "python": platform.python_version(), **versions},
        definitions=evaluation.definitions,
        budget=job.evaluate.budget,
        accuracy_metric="ndcg" if len(evaluation.population.everyone.truth.columns) else "ndcg_quality",
        cells=cells,
        automatic=evaluation.automatic,
        metrics=metrics | (across_lists.METRICS if job.evaluate.exposure else {}),
        segments=evaluation.population.groups.names,
        attributes=evaluation.population.attributes,
        data=evaluation.facts,
        model=evaluation.model.facts,
    )


@contextmanager
def timed(timings: dict[str, float], step: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timings[step] = round(time.perf_counter() - start, 3)


def complete(run: Run, evaluation: Evaluation, check_lock: Callable[[], None]) -> None:
    """Do whatever the folder still lacks."""
    folder, record = run.folder, run.record
    damaged = [name for name, expected in record.files.items() if not is_intact(folder, name, expected)]
    if record.status == "finished" and not damaged:
        console.note(f"{folder} already holds these results.")
        return
    for prefix in ("", "users/"):
        for name in folder.names(prefix):
            if name.endswith(UNFINISHED):
                folder.remove(prefix + name)
    setup, has_tables = (
        evaluation.setup_for(record.cells),
        record.finished and all(name.startswith("users/") for name in damaged),
    )
    with _recording_status(run):
        if has_tables:
            numbers = [number for number in range(len(evaluation.shard_spans(setup))) if shard_file(number) in damaged]
            _evaluate(run, evaluation, setup, numbers, lambda outcome: _restore(run, outcome))
        else:
            record.finished, record.files = None, {}
            _evaluate_and_summarise(run, evaluation, setup, check_lock)
            record.finished = datetime.now(UTC)
    folder.remove(LEDGER_FILE)


@contextmanager
def _recording_status(run: Run) -> Iterator[None]:
    record = run.record
    try:
        record.status, record.error = "running", None
        write_record(run.folder, record)
        yield
        record.status = "finished"
        write_record(run.folder, record)
    except BaseException as error:
        record.status = "failed" if isinstance(error, Exception) else "interrupted"
        record.error = redact(str(error)) or type(error).__name__
        with suppress(OSError):
            write_record(run.folder, record)
        if isinstance(error, OSError):
            raise RunError(
                f"{run.folder}: {error.strerror or error}. Mend that, then run the same command to resume."
            ) from error
        raise


def _evaluate_and_summarise(run: Run, evaluation: Evaluation, setup: Setup, check_lock: Callable[[], None]) -> None:
    plan, record, shards = setup.plan, run.record, len(evaluation.shard_spans(setup))
    totals = Totals(
        evaluation.population.groups.count, len(plan.metrics), len(plan.cells), len(setup.catalogue) * plan.exposure
    )
    ledger = Ledger(run.folder, totals, record.hashes["evaluation"], check_lock)
    missing = ledger.missing(shards)
    if len(missing) < shards:
        console.note(f"Resuming: {shards - len(missing):,} of {shards:,} shards are done.")
    try:
        with timed(record.timings, "evaluate"):
            _evaluate(run, evaluation, setup, missing, ledger.add)
        with timed(record.timings, "summarise"):
            record.files = dict(sorted(ledger.files.items()))
            check_lock()
            write_tables(run, evaluation, setup, totals)
    except BaseException:
        record.files = {}
        with suppress(OSError, RunError):
            ledger.save()
        raise


def _evaluate(
    run: Run, evaluation: Evaluation, setup: Setup, numbers: list[int], keep: Callable[[Outcome], None]
) -> None:
    if not numbers:
        return
    tasks = evaluation.tasks(evaluation.shard_spans(setup), numbers)
    label = f"Evaluating {len(setup.plan.cells):,} settings, in shards"
    with (
        console.progress(label, len(numbers)) as advance,
        cluster.evaluating(evaluation.job.cluster, setup, tasks, len(numbers)) as (outcomes, describe),
    ):
        for outcome in outcomes:
            keep(outcome)
            advance()
        run.record.hardware = describe()


def _restore(run: Run, outcome: Outcome) -> None:
    run.folder.write(shard_file(outcome.number), outcome.parquet.data)
    run.record.files[shard_file(outcome.number)] = digest(outcome.parquet)
