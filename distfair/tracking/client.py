"""An MLflow client that is quiet, sends no telemetry and does not wait minutes for a store that is down.

MLflow reads such settings from the environment, so they last only as long as a call.
"""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from distfair.errors import InputError, TrackingError
from distfair.storage.redaction import redact, redact_uri, with_encoded_password
from distfair.tracking import sqlite_store

if TYPE_CHECKING:
    from mlflow import MlflowClient

TIMEOUT = "MLFLOW_HTTP_REQUEST_TIMEOUT"
# The user's own environment overrides these.
SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "PGCONNECT_TIMEOUT": "8",
}
# A server has this long to show that it is there, and then for each call.
FIRST_ANSWER_SECONDS, ANSWER_SECONDS = 8, 30
# A server that forwards artifacts answers only when it has passed the whole file on.
TRANSFER_SECONDS, SLOWEST_BYTES_PER_SECOND = 120, 2**20

_one_at_a_time = threading.RLock()
_ours: set[str] = set()  # the variables that hold our defaults just now


def call(function: Callable[..., Any], uri: str, *arguments: Any) -> tuple[Any, list[str]]:
    """`function(client, *arguments)`, and what the user should hear of repairs to the store."""
    notes: list[str] = []
    with connected(uri, notes.append) as client:
        return function(client, *arguments), notes


@contextmanager
def connected(uri: str, note: Callable[[str], None] = lambda _: None) -> Iterator["MlflowClient"]:
    """Anything that goes wrong within becomes a TrackingError, without the URI's secrets."""
    try:
        with _quietly(uri):
            from mlflow import MlflowClient

            if file := sqlite_store.file_of(uri):
                sqlite_store.make_ready(file, note)
            yield MlflowClient(with_encoded_password(uri))
    except InputError:
        raise
    except Exception as error:
        cause = " ".join(redact(str(error), uri).split())
        silent = any(words in cause for words in ("Max retries exceeded", "timed out", "Connection aborted"))
        cause = "it does not answer" if silent and "responses" not in cause else cause[:300].rstrip(".")
        raise TrackingError(f"MLflow at {redact_uri(uri)} cannot be used: {cause}") from None


def warm_up(uri: str) -> None:
    """The slow part of a first call, which changes nothing on disk. That call will report any error."""
    with suppress(Exception), _quietly(uri):
        import mlflow  # noqa: F401

        if file := sqlite_store.file_of(uri):
            sqlite_store.warm_up(file)


@contextmanager
def waiting(seconds: float) -> Iterator[None]:
    """For each answer from a server, unless the user has chosen a timeout."""
    with defaults({TIMEOUT: str(round(seconds))}):
        yield


@contextmanager
def _quietly(uri: str) -> Iterator[None]:
    # A pooled connection would keep writing to a file that has since been removed or replaced.
    pool = {"MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool"} if sqlite_store.file_of(uri) else {}
    with _one_at_a_time, defaults(SETTINGS | pool), waiting(ANSWER_SECONDS), ExitStack() as restore:
        import mlflow  # noqa: F401  (It sets its loggers' levels.)

        for logger in map(logging.getLogger, ("mlflow", "alembic", "urllib3")):
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        if not uri.startswith(("http", "databricks", sqlite_store.SCHEME)):
            _retry_database_once(restore)
        yield


def _retry_database_once(restore: ExitStack) -> None:
    """MLflow has no setting for this, and by default doubles its wait ten times."""
    with suppress(ImportError, AttributeError):
        from mlflow.store.db import utils

        restore.callback(setattr, utils, "MAX_RETRY_COUNT", utils.MAX_RETRY_COUNT)
        utils.MAX_RETRY_COUNT = 2


@contextmanager
def defaults(settings: Mapping[str, str]) -> Iterator[None]:
    """Within the block, set the environment variables that the user has not."""
    before = {name: os.environ.get(name) for name in settings if name in _ours or name not in os.environ}
    os.environ.update({name: settings[name] for name in before})
    _ours.update(before)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
                _ours.discard(name)
            else:
                os.environ[name] = value
