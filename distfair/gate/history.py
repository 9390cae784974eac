"""A job's earlier runs, and which of them a gate compares with."""

import posixpath
from contextlib import suppress
from datetime import UTC, datetime

from distfair.errors import InputError, TrackingError
from distfair.job.gate import LAST_PASSED
from distfair.job.schema import Job
from distfair.runs.record import Record
from distfair.runs.run import Run, read_record, write_record
from distfair.runs.verdict import Verdict
from distfair.statistics.comparison import Comparison, require_same_definitions
from distfair.storage.folder import Folder
from distfair.tracking import mirror, store


def runs_in(folder: Folder, name: str | None = None) -> list[Run]:
    """The finished runs directly inside a folder, oldest first."""
    runs = []
    for child in folder.names():
        with suppress(InputError, OSError):
            record = read_record(folder / child)
            if record.status == "finished" and name in (None, record.name):
                runs.append(Run(folder / child, record))
    return sorted(runs, key=lambda run: run.record.started)


def baselines(job: Job, folder: Folder, record: Record) -> list[Run]:
    """The baseline, then the run that a slow slide is measured from. Empty on the first night."""
    assert job.gate
    if job.gate.baseline != LAST_PASSED:
        chosen = [Run.open(job.gate.baseline)]
    else:
        passed = _passed(job, folder, record)
        # Accepting a run says that whatever came before it no longer counts.
        accepted = [at for at, run in enumerate(passed) if run.record.gate and run.record.gate.outcome == "accepted"]
        window = passed[max(accepted, default=0) :][-max(job.gate.slide_runs, 1) :]
        older = [run for run in window[:-1] if run.record.definitions == record.definitions]
        chosen = [Run.open(run.folder) for run in window[-1:] + older[:1]]
    if chosen:
        require_same_definitions(chosen[0], record.definitions)
    return chosen


def comparisons(earlier: list[Run], new: Run) -> list[Comparison]:
    found = [Comparison(run, new) for run in earlier[:1]]
    with suppress(InputError):  # The users of long ago may all be gone.
        found += [Comparison(run, new) for run in earlier[1:]]
    return found


def accept(run: Run) -> None:
    """Make a run the baseline, whatever its gate said."""
    run.record.gate = Verdict(outcome="accepted", at=datetime.now(UTC))
    write_record(run.folder, run.record)


def _passed(job: Job, folder: Folder, record: Record) -> list[Run]:
    places = {job.runs_folder, posixpath.dirname(folder.location.rstrip("/") if not folder.is_local else folder.root)}
    runs = {run.record.id: run for place in places for run in runs_in(Folder(place), job.name)}
    unreachable: Exception | None = None
    try:
        for identity, location in _passed_in_mlflow(job):
            if identity not in runs and identity != record.id:
                try:
                    runs[identity] = Run.open(location)
                except InputError:
                    problem = f"gate.baseline: MLflow says that {location} passed, but it cannot be opened"
                    unreachable = InputError(f"{problem}. Keep run folders on lasting storage, or rename the job.")
    except TrackingError as error:
        unreachable = TrackingError(f"{error}. The runs folder has no baseline, so the gate cannot judge without it")
    dated = [
        (run.record.gate.at, identity)
        for identity, run in runs.items()
        if identity != record.id and run.record.gate and run.record.gate.outcome != "failed"
    ]
    # Calling this the first night would let any regression through, and make it the baseline.
    if unreachable and not dated:
        raise unreachable
    return [runs[identity] for _, identity in sorted(dated)]


def _passed_in_mlflow(job: Job) -> list[tuple[str, str]]:
    if not job.tracking.enabled:
        return []
    with store.connected(store.uri_of(job)) as client:
        experiment = client.get_experiment_by_name(job.name)
        found = (
            mirror.search(client, experiment.experiment_id, f"tags.`{mirror.GATE_TAG}` != 'failed'")
            if experiment
            else []
        )
        return [(run.data.tags[mirror.RUN_TAG], run.data.tags[mirror.FOLDER_TAG]) for run in found]
