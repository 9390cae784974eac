"""Do whatever a run folder still lacks: prices, shards and tables."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from distfair.display import console
from distfair.errors import RunError
from distfair.pipeline import recording
from distfair.pipeline.evaluation import Evaluation, timed
from distfair.pipeline.files import POPULATION_FILE, damaged_files, write_population
from distfair.pipeline.shard_stage import MeasureIntoFolder
from distfair.pipeline.tables import run_tables, write_tables
from distfair.report.page import write_page
from distfair.runs.progress import PROGRESS_FILE, Progress, shard_file
from distfair.runs.run import Run, write_record
from distfair.statistics.comparison import compare_models
from distfair.storage.atomic import UNFINISHED
from distfair.storage.redaction import redact

# Saving progress takes at most this share of the run's time. A crash costs the shards since the last save.
SAVING_SHARE = 0.02


def complete(run: Run, evaluations: Mapping[str, Evaluation], check_lock: Callable[[], None]) -> None:
    if run.record.models:
        _complete_models(run, evaluations, check_lock)
    else:
        _complete_one(run, evaluations[""], check_lock)


def _complete_models(run: Run, evaluations: Mapping[str, Evaluation], check_lock: Callable[[], None]) -> None:
    record, runs = run.record, {}
    with _recording_status(run):
        for name, evaluation in evaluations.items():
            own = runs[name] = recording.start_or_resume(
                run.folder / f"models/{name}", evaluation.job, {"": evaluation}
            )
            _complete_one(own, evaluation, check_lock)
            write_page(own)
        write_tables(run, {"comparison": compare_models(runs)})
        record.timings = {step: sum(each.record.timings[step] for each in runs.values()) for step in own.record.timings}
        record.hardware, record.finished = own.record.hardware, record.finished or datetime.now(UTC)


def _complete_one(run: Run, evaluation: Evaluation, check_lock: Callable[[], None]) -> None:
    folder, record = run.folder, run.record
    damaged = damaged_files(folder, record.files, evaluation.session)
    if record.status == "finished" and not damaged:
        console.note(f"{folder} already holds these results.")
        return
    with _recording_status(run):
        with timed(record.timings, "prices"):
            evaluation, fitted = evaluation.fitted()
        if record.finished and all(name.startswith("users/") for name in damaged):
            _restore_shards(run, evaluation, damaged)
            return
        record.finished, record.files, record.policy_notes = None, {}, fitted.notes
        with timed(record.timings, "evaluate"):
            progress = _evaluate(run, evaluation, check_lock)
        with timed(record.timings, "summarise"), _saving_on_failure(run, lambda: progress):
            assert progress.totals
            tables = run_tables(evaluation, progress.totals, record)
            check_lock()
            record.files = dict(sorted(progress.files.items()))
            record.files[POPULATION_FILE] = write_population(evaluation, folder)
            write_tables(run, {**tables, **fitted.tables})
        record.finished = datetime.now(UTC)
    _tidy(run)


def _evaluate(run: Run, evaluation: Evaluation, check_lock: Callable[[], None]) -> Progress:
    """The shards that are not done, and those whose file has been damaged since."""
    session, identity, next_save = evaluation.session, run.record.hashes["evaluation"], 0.0
    progress = Progress.load(run.folder, identity)
    damaged = damaged_files(run.folder, progress.files, session)
    stage = MeasureIntoFolder(evaluation, run.folder, progress.shards)
    tasks = [number for number in stage.tasks if number not in stage.counted or shard_file(number) in damaged]
    if progress.shards:
        console.note(f"Resuming: {len(stage.tasks) - len(tasks):,} of {len(stage.tasks):,} shards are done.")
    seconds = evaluation.estimate.core_seconds * len(tasks) / len(stage.tasks)
    with _saving_on_failure(run, lambda: progress):
        for _, done in session.map(stage, tasks, core_seconds=seconds):
            check_lock()
            progress, run.record.hardware = progress.add(done), session.hardware
            if (start := time.monotonic()) >= next_save and len(progress.shards) < len(stage.tasks):
                progress.save(run.folder, identity)
                next_save = start + (time.monotonic() - start) / SAVING_SHARE
    return progress


def _restore_shards(run: Run, evaluation: Evaluation, damaged: set[str]) -> None:
    stage = MeasureIntoFolder(evaluation, run.folder, counted=range(evaluation.shard_count))
    for _, done in evaluation.session.map(stage, [number for number in stage.tasks if shard_file(number) in damaged]):
        run.record.files |= done.files


@contextmanager
def _saving_on_failure(run: Run, progress: Callable[[], Progress]) -> Iterator[None]:
    try:
        yield
    except BaseException:
        run.record.files = {}
        with suppress(OSError):
            progress().save(run.folder, run.record.hashes["evaluation"])
        raise


def _tidy(run: Run) -> None:
    run.folder.remove(PROGRESS_FILE)
    for prefix in ("", "users/") if run.folder.is_local else ():
        for name in run.folder.names(prefix):
            if name.endswith(UNFINISHED):  # Left by a writer that was killed.
                run.folder.remove(prefix + name)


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
        # A task's own error may quote a user's id, and its summary does not.
        record.error = redact(getattr(error, "summary", str(error))) or type(error).__name__
        with suppress(OSError):
            write_record(run.folder, record)
        if isinstance(error, OSError):
            problem = error.strerror or error
            raise RunError(f"{run.folder}: {problem}. Mend that, then run the same command to resume.") from error
        raise
