"""Copy a run to MLflow: a parent run, and a child for each cell. Sending again adds only what is missing."""

import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from distfair.cells import BASELINE, CELL_COLUMNS, Cell
from distfair.display import console
from distfair.display.formats import to_csv
from distfair.runs.record import Record
from distfair.runs.run import RECORD_FILE, Run
from distfair.storage.digests import digest
from distfair.storage.folder import Folder
from distfair.tracking import store

if TYPE_CHECKING:
    from mlflow import MlflowClient

RUN_TAG, CELL_TAG, SENT_TAG = "distfair.run", "distfair.cell", "distfair.sent"
FOLDER_TAG, GATE_TAG = "distfair.folder", "distfair.gate"
PARENT_TAG = "mlflow.parentRunId"
# Without it, MLflow's pages open on traces of language models.
OPEN_ON_RUNS = {"mlflow.experimentKind": "custom_model_development"}
STATUS = {"running": "RUNNING", "interrupted": "KILLED", "failed": "FAILED", "finished": "FINISHED"}
# No file with a row for each user leaves the run folder. A user-knn model is such a file.
ARTIFACTS = (RECORD_FILE, "report.html", *(f"{name}.parquet" for name in ("summary", "budget", "decision", "optimum")))


def send(run: Run, uri: str) -> str:
    """Returns the id of the parent run. A run that is not finished is sent without results."""
    record = run.record
    with store.connected(uri) as client:
        experiment = _experiment(client, record.name, uri)
        parent = next(search(client, experiment, f"tags.`{RUN_TAG}` = '{record.id}'"), None)
        parent = parent or client.create_run(experiment, _milliseconds(record), {RUN_TAG: record.id}, _name(run))
        identity = parent.info.run_id
        tags = {
            FOLDER_TAG: str(run.folder),
            "distfair.error": record.error,
            GATE_TAG: record.gate and record.gate.outcome,
        }
        # MLflow cannot change a param, and a resumed run may have other workers or paths.
        params = {key: value for key, value in _parent_params(record).items() if key not in parent.data.params}
        _log(client, identity, record, params=params, tags={key: value for key, value in tags.items() if value})
        if "distfair.error" in parent.data.tags and not record.error:
            client.delete_tag(identity, "distfair.error")

        state = digest(record.files, record.gate and record.gate.model_dump_json())
        if record.status == "finished" and parent.data.tags.get(SENT_TAG) != state:
            metrics = _metrics(run)
            _send_cells(client, experiment, identity, record, metrics)
            _log(client, identity, record, metrics=[*metrics[BASELINE], *_model_metrics(record), *_headlines(run)])
            _send_artifacts(client, identity, run)
            client.set_tag(identity, SENT_TAG, state)
        if record.status == "running":
            client.update_run(identity, "RUNNING")
        else:
            ended = int(record.finished.timestamp() * 1000) if record.finished else None
            client.set_terminated(identity, STATUS[record.status], ended)
        return identity


def search(client: "MlflowClient", experiment: str, condition: str) -> Iterator[Any]:
    token = None
    while True:
        page = client.search_runs([experiment], condition, max_results=200, page_token=token)
        yield from page
        if not (token := page.token):
            return


def _experiment(client: "MlflowClient", name: str, uri: str) -> str:
    if found := client.get_experiment_by_name(name):
        if found.lifecycle_stage == "deleted":  # Its name cannot be used again.
            client.restore_experiment(found.experiment_id)
        return found.experiment_id
    # Otherwise artifacts would land in whichever folder the command was run from.
    file = store.sqlite_file(uri)
    return client.create_experiment(name, (file.parent / "mlflow-artifacts").as_uri() if file else None, OPEN_ON_RUNS)


def _name(run: Run) -> str:
    return Path(run.folder.root).name


def _milliseconds(record: Record) -> int:
    return int(record.started.timestamp() * 1000)


def _key(text: str) -> str:
    """As much of it as MLflow allows. A tail keeps names apart that differ only in what was replaced."""
    key = re.sub(r"[^\w -]", "_", text.replace("=", "-"))[:150]
    return key if key == text.replace("=", "-") else f"{key}-{digest(text)[:4]}"


def _log(
    client: "MlflowClient", run: str, record: Record, metrics: Any = (), params: Any = None, tags: Any = None
) -> None:
    from mlflow.entities import Metric, Param, RunTag

    # With a fixed time, MLflow takes a metric that is sent twice as one.
    client.log_batch(
        run,
        [Metric(key, value, _milliseconds(record), step) for key, value, step in metrics],
        [Param(key, str(value)[:6000]) for key, value in (params or {}).items()],
        [RunTag(key, value[:5000]) for key, value in (tags or {}).items()],
    )


def _flattened(prefix: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flattened(f"{prefix}.{key}" if prefix else key, inner)
    elif value not in (None, []):
        yield prefix, value


def _parent_params(record: Record) -> dict[str, Any]:
    hashes = {f"{name}_hash": value for name, value in record.hashes.items()}
    return (
        dict(_flattened("", record.job)) | hashes | {"users": record.data.evaluated_users, "cells": len(record.cells)}
    )


def _metrics(run: Run) -> dict[Cell, list[tuple[str, float, int]]]:
    """`ndcg` is over all users, and `ndcg/sparse` over a segment."""
    suffix = {segment: "" if segment == "all" else f"/{_key(segment)}" for segment in run.record.segments}
    metrics: dict[Cell, list[tuple[str, float, int]]] = {cell: [] for cell in run.record.cells}
    for *cell, segment, metric, mean in (
        run.summary.drop_nulls("mean").select(*CELL_COLUMNS, "segment", "metric", "mean").rows()
    ):
        metrics[Cell(*cell)].append((metric + suffix[segment], mean, 0))
    return metrics


def _model_metrics(record: Record) -> Iterator[tuple[str, float, int]]:
    for point in record.model.curve:
        yield from (
            (f"training/{name}", value, int(point["epoch"])) for name, value in point.items() if name != "epoch"
        )
    for model, accuracy in record.model.accuracy.items():
        yield from ((f"test/{model}/{name}", value, 0) for name, value in accuracy.items())
    yield from ((f"seconds/{step}", seconds, 0) for step, seconds in record.timings.items())


def _headlines(run: Run) -> Iterator[tuple[str, float, int]]:
    for row in run.decision.iter_rows(named=True):
        figures = {name: row[name] for name in ("change", "accuracy_change") if row[name] is not None}
        yield from ((f"decision/{row['metric']}/{name}", value, 0) for name, value in figures.items())


def _send_cells(client: "MlflowClient", experiment: str, parent: str, record: Record, metrics: dict[Cell, Any]) -> None:
    children = search(client, experiment, f"tags.`{PARENT_TAG}` = '{parent}'")
    earlier = {child.data.tags.get(CELL_TAG): child.info for child in children}
    with console.progress("Sending to MLflow", len(record.cells)) as advance:
        for place, cell in enumerate(record.cells, 1):
            # MLflow lists the newest first, so these times put the cells in the sweep's order.
            started, tags = _milliseconds(record) - place, {PARENT_TAG: parent, CELL_TAG: str(cell)}
            child = earlier.get(str(cell)) or client.create_run(experiment, started, tags, str(cell)).info
            if child.status != "FINISHED":
                setting = {name: value for name, value in zip(CELL_COLUMNS, cell, strict=True) if value is not None}
                _log(client, child.run_id, record, metrics[cell], setting)
                client.set_terminated(child.run_id)
            advance()


def _send_artifacts(client: "MlflowClient", parent: str, run: Run) -> None:
    model = run.record.model
    wanted = [
        (run.folder, name, name) for name in (*ARTIFACTS, *(f"figures/{name}" for name in run.folder.names("figures")))
    ]
    if model.origin in ("trained", "reused") and model.kind != "user-knn" and model.location:
        saved = Folder(model.location)
        wanted += [(saved, name, f"model/{name}") for name in saved.names()]
    with tempfile.TemporaryDirectory(prefix="distfair-artifacts-") as staging:
        staged = Folder(staging)
        for folder, name, target in wanted:
            if folder.has(name):
                staged.write(target, folder.read(name))
        for name in ("summary", "budget", "decision"):  # MLflow shows CSV as a table.
            staged.write(f"tables/{name}.csv", to_csv(getattr(run, name)).encode())
        client.log_artifacts(parent, staging)
