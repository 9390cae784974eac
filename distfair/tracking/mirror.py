"""Copy a run to MLflow: a parent run, and a child for each cell or model. Sending again adds only what is missing."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import NamedTuple

from distfair.display import console
from distfair.errors import TrackingError
from distfair.job.schema import Job
from distfair.runs.run import Run
from distfair.storage.digests import digest
from distfair.tracking import calls, contents, keys, sqlite_store, store
from distfair.tracking.description import describe
from distfair.tracking.entries import (
    CELL_TAG,
    DESCRIPTION_TAG,
    FOLDER_TAG,
    GATE_TAG,
    NIGHT_TAG,
    PARENT_TAG,
    RUN_TAG,
    SENT_TAG,
    Entry,
    Found,
)

STATUS = {"running": "RUNNING", "interrupted": "KILLED", "failed": "FAILED", "finished": "FINISHED"}
# Between two steps of the progress bar.
CELLS_TO_A_SERVER, CELLS_TO_A_FILE = 40, 1000


class Judged(NamedTuple):
    id: str
    folder: str
    outcome: str
    night: str | None
    started: datetime


def send(run: Run, uri: str) -> str:
    """Returns the id of the parent run, and notes it on `run`. A run that is not finished is sent without results."""
    experiment = store.experiment_name(run.record.name, uri)
    with store.warmed_up(uri):
        try:
            parent = _send(run, uri, experiment, contents.parent(run, PurePosixPath(run.folder.root).name))
        except OSError as error:
            raise TrackingError(f"{run.folder} could not be read for MLflow: {error}") from None
    run.mlflow_run, run.mlflow_experiment = parent.id, parent.experiment
    return parent.id


def judged_runs(job: Job) -> list[Judged]:
    """The job's runs that have a verdict in MLflow."""
    uri = store.uri_of(job)
    found = store.call(calls.judged_runs, uri, store.experiment_name(job.name, uri))
    return [
        Judged(
            tags[RUN_TAG],
            tags[FOLDER_TAG],
            tags[GATE_TAG],
            tags.get(NIGHT_TAG),
            datetime.fromtimestamp(started / 1000, UTC),
        )
        for *_, started, tags, _ in found
    ]


def _send(run: Run, uri: str, experiment: str, entry: Entry) -> Found:
    record = run.record
    found = store.call(calls.open_run, uri, experiment, entry)
    state, sent = digest(record.files, record.gate and record.gate.model_dump_json()), {}
    if record.status == "finished" and found.tags.get(SENT_TAG) != state:
        _send_results(run, uri, entry, found)
        for place, name in enumerate(record.models, 1):
            model = Run.open(run.folder / f"models/{name}")
            child = contents.parent(model, name)
            # MLflow lists the newest first, so these times put the models in the job's order.
            shift = entry.started - place - child.started
            child = replace(child, started=child.started + shift, ended=child.ended + shift)
            child.tags[PARENT_TAG], child.params["model"] = found.id, name
            _send(model, uri, experiment, child)
        sent = {SENT_TAG: state}
    store.call(calls.close_run, uri, found, STATUS[record.status], entry.ended, sent)
    return found


def _send_results(run: Run, uri: str, entry: Entry, found: Found) -> None:
    record = run.record
    tags = contents.decision_tags(run) | {DESCRIPTION_TAG: describe(run)}
    store.call(calls.update, uri, found, replace(entry, tags=tags, params={}, metrics=contents.parent_metrics(run)))
    # A model with one setting is that setting's run already.
    if len(record.cells) > 1 or PARENT_TAG not in entry.tags:
        _send_cells(uri, found, contents.children(run, entry))
    if inputs := contents.inputs(record):
        store.call(calls.send_inputs, uri, found, inputs)
    model = contents.model_files(record)
    store.call(calls.send_files, uri, found, contents.files(run) | model)
    if model:
        params = {key: value for key, value in entry.params.items() if key.startswith("model")}
        store.call(calls.log_model, uri, found, keys.key(record.model.kind), params)


def _send_cells(uri: str, parent: Found, cells: list[Entry]) -> None:
    if not cells:
        return
    earlier = {child.tags.get(CELL_TAG): child for child in store.call(calls.children_of, uri, parent)}
    missing = []
    for cell in cells:
        cell.tags[PARENT_TAG], child = parent.id, earlier.get(cell.name)
        if not child or child.status != "FINISHED" or any(child.tags.get(key) != tag for key, tag in cell.tags.items()):
            missing.append((cell, child))
    step = CELLS_TO_A_FILE if sqlite_store.file_of(uri) else CELLS_TO_A_SERVER
    with console.progress("Sending to MLflow", len(missing)) as advance:
        for start in range(0, len(missing), step):
            store.call(calls.send_children, uri, parent, some := missing[start : start + step])
            advance(len(some))
