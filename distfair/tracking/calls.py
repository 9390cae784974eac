"""The calls to MLflow. Each takes the client and plain values, and can be repeated after a failure."""

import json
import posixpath
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from distfair.tracking import sqlite_children, sqlite_store
from distfair.tracking.client import FIRST_ANSWER_SECONDS, SLOWEST_BYTES_PER_SECOND, TRANSFER_SECONDS, defaults, waiting
from distfair.tracking.entries import GATE_TAG, PARENT_TAG, RUN_TAG, Entry, Files, Found, Input

if TYPE_CHECKING:
    from mlflow import MlflowClient

# Without it, MLflow's pages open on traces of language models.
OPEN_ON_RUNS = {"mlflow.experimentKind": "custom_model_development"}
# All that a logged model holds. It names the run's artifacts, so that the weights are stored once.
POINTER_FILE = "location.txt"
REQUESTS_AT_ONCE = 4
DOWNLOAD_SECONDS = 1800


def open_run(client: "MlflowClient", experiment_name: str, entry: Entry) -> Found:
    """Find the run or create it, and bring its tags up to date. Returns it as it was before."""
    experiment = _experiment(client, experiment_name)
    identity = {key: value for key in (RUN_TAG, PARENT_TAG) if (value := entry.tags.get(key))}
    condition = " and ".join(f"tags.`{key}` = '{value}'" for key, value in identity.items())
    # A model's run that was also sent by itself is another MLflow run.
    parent = identity.get(PARENT_TAG)
    same = (run for run in _search(client, experiment, condition) if run.tags.get(PARENT_TAG) == parent)
    found = next(same, None) or _found(client.create_run(experiment, entry.started, identity, entry.name))
    update(client, found, entry)
    return found


def update(client: "MlflowClient", run: Found, entry: Entry) -> None:
    from mlflow.entities import Metric, Param, RunTag

    metrics = [Metric(key, value, entry.measured, step) for key, value, step in entry.metrics]
    # MLflow cannot change a param, and a resumed run may have other workers or paths.
    params = [Param(key, value) for key, value in entry.params.items() if key not in run.params]
    tags = [RunTag(key, value) for key, value in entry.tags.items() if value and value != run.tags.get(key)]
    client.log_batch(run.id, metrics, params, tags, synchronous=True)
    for key, value in entry.tags.items():
        if not value and key in run.tags:
            client.delete_tag(run.id, key)


def close_run(client: "MlflowClient", run: Found, status: str, ended: int, tags: dict[str, str]) -> None:
    for key, value in tags.items():
        client.set_tag(run.id, key, value, synchronous=True)
    if status == "RUNNING":
        client.update_run(run.id, status)
    else:
        client.set_terminated(run.id, status, ended)


def children_of(client: "MlflowClient", parent: Found) -> list[Found]:
    return list(_search(client, parent.experiment, f"tags.`{PARENT_TAG}` = '{parent.id}'"))


def send_children(client: "MlflowClient", parent: Found, children: list[tuple[Entry, Found | None]]) -> None:
    """Each comes with what an earlier try left of it, if anything."""

    def send(entry: Entry, earlier: Found | None) -> None:
        tags = {key: value for key, value in entry.tags.items() if value}
        child = earlier or _found(client.create_run(parent.experiment, entry.started, tags, entry.name))
        update(client, child, entry)
        client.set_terminated(child.id, "FINISHED", entry.ended)

    file = sqlite_store.file_of(client.tracking_uri)
    if file and sqlite_children.knows(file):
        sqlite_children.insert(file, parent, [entry for entry, earlier in children if not earlier])
        children = [(entry, earlier) for entry, earlier in children if earlier]
    with ThreadPoolExecutor(1 if file else REQUESTS_AT_ONCE) as threads:
        list(threads.map(lambda child: send(*child), children))


def send_inputs(client: "MlflowClient", run: Found, inputs: list[Input]) -> None:
    from mlflow.entities import Dataset, DatasetInput, InputTag

    datasets = [
        DatasetInput(
            Dataset(role, digest, "s3" if location.startswith("s3:") else "local", json.dumps({"uri": location})),
            [InputTag("mlflow.data.context", "eval")],
        )
        for role, digest, location in inputs
    ]
    client.log_inputs(run.id, datasets)


def send_files(client: "MlflowClient", run: Found, files: Files) -> None:
    with tempfile.TemporaryDirectory(prefix="distfair-artifacts-") as staging:
        for target, content in files.items():
            folder, name = posixpath.split(target)
            file = content if isinstance(content, Path) else Path(staging, name)
            if isinstance(content, bytes):
                file.write_bytes(content)
            with waiting(TRANSFER_SECONDS + file.stat().st_size / SLOWEST_BYTES_PER_SECOND):
                client.log_artifact(run.id, str(file), folder or None)


def log_model(client: "MlflowClient", run: Found, name: str, params: dict[str, str]) -> None:
    """List the run's model on its page, and among the experiment's models."""
    from mlflow.entities import LoggedModelOutput
    from mlflow.exceptions import MlflowException

    outputs = client.get_run(run.id).outputs
    if outputs and outputs.model_outputs:
        return
    try:
        model = client.create_logged_model(run.experiment, name, run.id, params=params, model_type="distfair").model_id
    except MlflowException as error:
        if error.get_http_status_code() == 404:  # A server before MLflow 3 has no logged models.
            return
        raise
    with tempfile.TemporaryDirectory(prefix="distfair-artifacts-") as staging:
        Path(staging, POINTER_FILE).write_text(f"runs:/{run.id}/model")
        client.log_model_artifacts(model, staging)
    client.finalize_logged_model(model, "READY")
    client.log_outputs(run.id, [LoggedModelOutput(model, 0)])


def download(client: "MlflowClient", location: str, folder: str) -> str:
    from mlflow.artifacts import download_artifacts

    def fetch(uri: str) -> str:
        return download_artifacts(uri, dst_path=folder, tracking_uri=client.tracking_uri)

    _experiment_named(client, "/distfair")  # A store that is down is noticed before the long wait.
    # MLflow looks for `models:/` in its global store, whichever one it is given.
    with waiting(DOWNLOAD_SECONDS), defaults({"MLFLOW_TRACKING_URI": client.tracking_uri}):
        pointer = Path(path := fetch(location), POINTER_FILE)
        return fetch(pointer.read_text()) if pointer.exists() else path


def judged_runs(client: "MlflowClient", experiment_name: str) -> list[Found]:
    experiment = _experiment_named(client, experiment_name)
    found = _search(client, experiment.experiment_id, f"tags.`{GATE_TAG}` != ''") if experiment else []
    return [run for run in found if PARENT_TAG not in run.tags]


def _experiment_named(client: "MlflowClient", name: str) -> Any:
    with waiting(FIRST_ANSWER_SECONDS):
        return client.get_experiment_by_name(name)


def _experiment(client: "MlflowClient", name: str) -> str:
    from mlflow.exceptions import MlflowException

    if not (found := _experiment_named(client, name)):
        # Otherwise artifacts would land in whichever folder the command was run from.
        file = sqlite_store.file_of(client.tracking_uri)
        artifacts = sqlite_store.artifacts_beside(file) if file else None
        try:
            return client.create_experiment(name, artifacts, OPEN_ON_RUNS)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":  # Another run may have just made it.
                raise
            found = _experiment_named(client, name)
    if found.lifecycle_stage == "deleted":  # Its name cannot be used again.
        client.restore_experiment(found.experiment_id)
    return found.experiment_id


def _search(client: "MlflowClient", experiment: str, condition: str) -> Iterator[Found]:
    token = None
    while True:
        page = client.search_runs([experiment], condition, max_results=200, page_token=token)
        yield from map(_found, page)
        if not (token := page.token):
            return


def _found(run: Any) -> Found:
    return Found(
        run.info.run_id, run.info.experiment_id, run.info.status, run.info.start_time, run.data.tags, run.data.params
    )
