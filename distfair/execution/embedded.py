"""A Ray of our own, which listens on loopback, contacts nothing, and leaves nothing behind.

A bare `ray.init()` listens on every interface, and its dashboard process asks cloud metadata addresses who it is,
even with usage statistics off. Preventing that takes private hooks, so Ray's version is bounded and a test watches it.
"""

import logging
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

import filelock
import psutil

from distfair.common import hardware

STORE_BYTES_PER_CORE = 2**28
# Ray's sockets lie deep under its folder, and a socket's path is short.
LONGEST_TEMP_FOLDER = 16
IN_USE = "in-use"


@contextmanager
def private_settings() -> Iterator[str]:
    """Any Ray started within is private. Yields a folder for it that only this user can enter."""
    import ray

    settings = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        # So that workers find the same modules, a user's own metric among them.
        "PYTHONPATH": os.pathsep.join(str(Path(path).absolute()) for path in sys.path),
    }
    try:
        with (
            _private_folder() as folder,
            patch.dict(os.environ, settings, RAY_TMPDIR=folder),
            patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
            patch("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
            patch("ray._private.node.Node.start_api_server", lambda *_, **__: None),
        ):
            _reread_settings(ray)
            yield folder
    finally:
        _reread_settings(ray)


@contextmanager
def _private_folder() -> Iterator[str]:
    """Locked while in use, so that a later run can tell what a killed one left, and remove it."""
    parent = Path(tempfile.gettempdir() if len(tempfile.gettempdir()) <= LONGEST_TEMP_FOLDER else "/tmp")
    for mark in parent.glob(f"distfair-*/{IN_USE}"):
        with suppress(OSError):
            if mark.parent.lstat().st_uid == os.getuid() and any(mark.parent.glob("**/session_latest")):
                with filelock.FileLock(mark, timeout=0):
                    shutil.rmtree(mark.parent)
    with (
        tempfile.TemporaryDirectory(prefix="distfair-", dir=parent, ignore_cleanup_errors=True) as folder,
        filelock.FileLock(Path(folder, IN_USE)),
    ):
        yield folder


def _reread_settings(ray: ModuleType) -> None:
    ray._raylet.Config.initialize("")
    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def embedded_ray(cpus: int, gpus: int, shared_bytes: int) -> Iterator[None]:
    import ray

    before = set(psutil.Process().children(recursive=True))
    with private_settings() as folder:
        try:
            ray.init(
                "local",
                num_cpus=cpus,
                num_gpus=gpus,
                object_store_memory=2 * shared_bytes + STORE_BYTES_PER_CORE * hardware.cores(),
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.CRITICAL,
                _temp_dir=folder,
                _system_config={"enable_metrics_collection": False},
            )
            yield
        finally:
            started = set(psutil.Process().children(recursive=True)) - before
            ours = [process for process in started if _uses(process, folder)]
            ray.shutdown()
            for process in ours:
                with suppress(psutil.Error):
                    process.kill()


def _uses(process: psutil.Process, folder: str) -> bool:
    try:
        return process.name().startswith("ray::") or any(folder in argument for argument in process.cmdline())
    except psutil.Error:
        return False
