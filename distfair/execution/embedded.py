"""A Ray of our own, which listens on loopback, contacts nothing, and leaves nothing behind.

A bare `ray.init()` listens on every interface, and its dashboard process asks cloud metadata addresses who it is,
even with usage statistics off. Preventing that takes private hooks, so Ray's version is bounded and a test watches it.
"""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from unittest.mock import patch

from distfair.compute import hardware
from distfair.execution.janitor import cleaning_up

STORE_BYTES_PER_CORE = 2**28
# Ray's sockets lie deep under its folder, and a socket's path is short.
LONGEST_TEMP_FOLDER = 16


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
    parent = None if len(tempfile.gettempdir()) <= LONGEST_TEMP_FOLDER else "/tmp"
    folder = tempfile.mkdtemp(prefix="distfair-", dir=parent)
    try:
        with (
            cleaning_up(folder),
            patch.dict(os.environ, settings, RAY_TMPDIR=folder),
            patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
            patch("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
            patch("ray._private.node.Node.start_api_server", lambda *_, **__: None),
        ):
            _reread_settings(ray)
            yield folder
    finally:
        _reread_settings(ray)


def _reread_settings(ray: ModuleType) -> None:
    ray._raylet.Config.initialize("")
    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def embedded_ray(cpus: int, gpus: int, shared_bytes: int) -> Iterator[None]:
    import ray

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
            ray.shutdown()
