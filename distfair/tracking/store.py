"""Reach an MLflow store: quietly, without telemetry, and without waiting minutes for one that is down."""

import logging
import os
import shlex
import shutil
import sysconfig
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

import filelock

from distfair.errors import InputError, TrackingError
from distfair.job.schema import Job
from distfair.runs.record import Record
from distfair.storage.folder import is_remote
from distfair.storage.redaction import redact

if TYPE_CHECKING:
    from mlflow import MlflowClient

SQLITE = "sqlite:///"
# Defaults, which the environment can override. MLflow's own would wait four minutes for each call.
SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "8",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_LOGGING_LEVEL": "CRITICAL",
}


def uri_for(given: str | None, runs_folder: str) -> str:
    uri = given or os.environ.get("MLFLOW_TRACKING_URI")
    if not uri:
        return SQLITE + quote(f"{Path('runs').absolute() if is_remote(runs_folder) else runs_folder}/mlflow.db", " /")
    if uri.startswith(SQLITE):
        return SQLITE + str(Path(uri.removeprefix(SQLITE)).absolute())
    if uri.startswith("file:") or not (is_remote(uri) or uri.startswith("databricks")):
        raise InputError(redact(f"tracking.uri: MLflow cannot use {uri}. Give a server's URL, or sqlite:///FILE."))
    return uri


def uri_of(job: Job) -> str:
    return uri_for(job.tracking.uri, job.runs_folder)


def uri_of_record(record: Record, given: str | None) -> str:
    """A record keeps no password, so where its URI had one, the environment or the caller must give it again."""
    recorded = record.job["tracking"]["uri"]
    uri = given or os.environ.get("MLFLOW_TRACKING_URI") or recorded
    if uri and "***" in uri:
        raise InputError(f"tracking.uri: {uri} was stored without its secret. Set MLFLOW_TRACKING_URI.")
    return uri_for(uri, record.job["runs"])


def how_to_open(uri: str) -> str:
    # An environment that was never activated is not on the PATH.
    program = "mlflow" if shutil.which("mlflow") else str(Path(sysconfig.get_path("scripts"), "mlflow"))
    return redact(uri if uri.startswith("http") else shlex.join([program, "ui", "--backend-store-uri", uri]))


def sqlite_file(uri: str) -> Path | None:
    return Path(unquote(uri.removeprefix(SQLITE))) if uri.startswith(SQLITE) else None


@contextmanager
def connected(uri: str) -> Iterator["MlflowClient"]:
    """Anything that goes wrong within becomes a TrackingError."""
    for name, value in SETTINGS.items():
        os.environ.setdefault(name, value)
    try:
        with warnings.catch_warnings(action="ignore"):
            from mlflow import MlflowClient
            from mlflow.store.db import utils

        for name in ("mlflow", "alembic", "urllib3"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        utils.MAX_RETRY_COUNT = 2  # Its wait for a database doubles ten times otherwise.
        guard: Any = nullcontext()
        if file := sqlite_file(uri):
            # Two runs that create one store at once would leave it half made.
            guard = filelock.FileLock(file.with_name(f".{file.name}.lock"))
        with guard:
            client = MlflowClient(uri)
        yield client
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(redact(str(error)).split())
        cause = "it does not answer" if "Max retries exceeded" in cause else cause[:200]
        raise TrackingError(f"MLflow at {redact(uri)} cannot be used: {cause}") from None


def download(job: Job, location: str, folder: str) -> str:
    """The local path of an artifact that an MLflow URI names."""
    uri = uri_of(job)
    try:
        with connected(uri):
            from mlflow.artifacts import download_artifacts

            return download_artifacts(location, dst_path=folder, tracking_uri=uri, registry_uri=uri)
    except TrackingError as error:
        raise InputError(f"model.path: cannot fetch {location}. {error}. Check the URI and tracking.uri.") from None
