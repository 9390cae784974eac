"""Which MLflow store a job uses, and how to reach it. Importing this loads nothing heavy."""

import os
import shlex
import shutil
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from distfair.errors import InputError, TrackingError
from distfair.storage.redaction import MASK, redact_uri
from distfair.tracking import calls, client, sqlite_store
from distfair.tracking.process import MlflowProcess

if TYPE_CHECKING:
    from distfair.job.schema import Job
    from distfair.runs.run import Run


LOCAL_PAGES = "http://127.0.0.1:5000"  # where `mlflow ui` listens

_lock = threading.Lock()
_processes: list[MlflowProcess] = []  # the one that is running, once for each block that uses it


def uri_for(given: str | None, runs_folder: str) -> str:
    uri = given or os.environ.get("MLFLOW_TRACKING_URI")
    if not uri:
        folder = Path("runs" if "://" in runs_folder else runs_folder)
        return sqlite_store.uri_of(folder.absolute() / sqlite_store.DEFAULT_NAME)
    if uri.startswith(sqlite_store.SCHEME):
        return sqlite_store.SCHEME + str(Path(uri.removeprefix(sqlite_store.SCHEME)).absolute())
    if uri.startswith("file:") or not ("://" in uri or uri.startswith("databricks")):
        raise InputError(f"tracking.uri: MLflow cannot use {redact_uri(uri)}. Give a server's URL, or sqlite:///FILE.")
    return uri


def uri_of(job: "Job") -> str:
    uri = uri_for(job.tracking.uri, job.runs_folder)
    if job.tracking.enabled:
        experiment_name(job.name, uri)
    return uri


def uri_of_run(run: "Run", given: str | None) -> str:
    """For a finished run. Its record keeps no password, so the environment or the caller must give that again."""
    uri = given or os.environ.get("MLFLOW_TRACKING_URI") or run.record.job["tracking"]["uri"]
    if uri and MASK in uri:
        raise InputError(f"tracking.uri: {uri} was stored without its secret. Set MLFLOW_TRACKING_URI.")
    runs = run.record.job["runs"]
    if run.folder.is_local and "://" not in runs:
        # The runs folder may have been moved or copied since.
        around = Path(run.folder.absolute).parent
        if (around / sqlite_store.DEFAULT_NAME).exists() or not Path(runs).exists():
            runs = str(around)
    return uri_for(uri, runs)


def experiment_name(name: str, uri: str) -> str:
    if not uri.startswith("databricks") or name.startswith("/"):
        return name
    if (path := os.environ.get("MLFLOW_EXPERIMENT_NAME", "")).startswith("/"):
        return path
    raise InputError(
        f"name: Databricks needs a workspace path for the experiment, not {name!r}. "
        f"Set the job's name, or MLFLOW_EXPERIMENT_NAME, to one such as /Users/YOU/{name}."
    )


def how_to_open(uri: str, experiment: str | None = None) -> str:
    """A link to the experiment's runs. Where no server runs yet, the command that starts one comes first."""
    page = f"/#/experiments/{experiment}/runs?workflowType=machine_learning" if experiment else ""
    if uri.startswith("http"):
        return redact_uri(uri).replace(f"{MASK}@", "").rstrip("/") + page
    if uri.startswith("databricks"):
        return f"/ml/experiments/{experiment or ''} in your Databricks workspace"
    # An environment that was never activated is not on the PATH.
    program = "mlflow" if shutil.which("mlflow") else str(Path(sysconfig.get_path("scripts"), "mlflow"))
    command = shlex.join([program, "ui", "--backend-store-uri", redact_uri(uri)])
    return f"{command}\nthen open {LOCAL_PAGES}{page}" if experiment else command


@contextmanager
def warmed_up(uri: str) -> Iterator[MlflowProcess | None]:
    """Start MLflow in the background, for all the calls within the block.

    A caller who has imported MLflow has paid for that already, and may have logged in through it, so theirs is used.
    """
    if "mlflow" in sys.modules and not _processes:
        yield None
        return
    with _lock:
        if _processes:
            process = _processes[0]
        else:
            process = MlflowProcess()
            with suppress(TrackingError):  # The first call will say so.
                process.submit(client.warm_up, uri)
        _processes.append(process)
    try:
        yield process
    finally:
        with _lock:
            _processes.pop()
            if not _processes:
                process.close()


def call[Result](function: Callable[..., Result], uri: str, *arguments: Any) -> Result:
    """One of `calls`, wherever MLflow runs. Raises TrackingError."""
    from distfair.display import console

    with warmed_up(uri) as process:
        if process:
            result, notes = process.submit(client.call, function, uri, *arguments).result()
        else:
            result, notes = client.call(function, uri, *arguments)
    for note in notes:
        console.note(note)
    return result


def download(job: "Job", location: str, folder: str) -> str:
    """The local path of an artifact that an MLflow URI names."""
    try:
        return call(calls.download, uri_of(job), location, str(Path(folder).absolute()))
    except TrackingError as error:
        shown = redact_uri(location)
        raise InputError(f"model.path: cannot fetch {shown}. {error}. Check the URI and tracking.uri.") from None
