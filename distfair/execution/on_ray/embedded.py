"""A Ray of our own, which listens on loopback, contacts nothing, and leaves nothing behind.

A bare `ray.init()` listens on every interface, and its dashboard process asks cloud metadata addresses who it is,
even with usage statistics off. Preventing that takes private hooks, so it is done only with versions that were checked.
"""

import importlib.metadata
import logging
import os
import secrets
import shutil
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from distfair.compute import hardware
from distfair.execution.janitor import removing
from distfair.execution.on_ray.process_state import quiet_start, ray_environment

# Ray 2.52 binds ports on every interface despite the same settings.
CHECKED_RAY = "2.61"
# Ray's sockets lie deep under its folder, and a socket's path is short.
LONGEST_TEMP_FOLDER = 16
MIB, GIB = 2**20, 2**30


def why_no_embedded_ray() -> str | None:
    try:
        version = importlib.metadata.version("ray")
    except importlib.metadata.PackageNotFoundError:
        return "Ray is not installed"
    if version.startswith(f"{CHECKED_RAY}."):
        return None
    return f"distfair can keep an embedded Ray off the network only with Ray {CHECKED_RAY}, and this is {version}"


def object_store_bytes(cores: int, memory: int, shared_memory: int | None) -> int:
    """Ray refuses over 2 GiB on macOS, which has no /dev/shm, and over 10 GB where that is small.

    What does not fit in the store goes to the temporary folder.
    """
    wanted = min(GIB + 256 * MIB * cores, 8 * GIB, memory // 4)
    return max(min(wanted, 2 * GIB if shared_memory is None else shared_memory * 9 // 10), 256 * MIB)


@contextmanager
def private_folder() -> Iterator[str]:
    """For a Ray's sockets and logs. Only this user can enter it, and the Ray ends with it."""
    parent = None if len(tempfile.gettempdir()) <= LONGEST_TEMP_FOLDER else "/tmp"
    folder = tempfile.mkdtemp(prefix="distfair-", dir=parent)
    try:
        with removing(folder, holds_ray=True):
            yield folder
    finally:
        _reread_settings()


@contextmanager
def private_settings(folder: str) -> Iterator[None]:
    """Any Ray that starts within is private, and stays so."""
    from unittest.mock import patch

    settings = {
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
        "RAY_TMPDIR": folder,
        "RAY_worker_niceness": "0",  # On a busy machine, workers would otherwise get next to no time.
        "SPT_NOENV": "1",  # The janitor knows Ray's processes by their environment, which a new title would overwrite.
        # So that workers find the same modules, a user's own metric among them.
        "PYTHONPATH": os.pathsep.join(str(Path(path).absolute()) for path in sys.path),
    }
    with (
        ray_environment(settings),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        patch("ray._private.node.Node.start_api_server", _skip),
        # These two processes serve autoscaling and the forwarding of logs, and each takes a second to start.
        patch("ray._private.node.Node.start_monitor", _skip),
        patch("ray._private.node.Node.start_log_monitor", _skip),
        # It prints to stdout, which is for results. The scheduler reports what matters.
        patch("ray._private.worker.listen_error_messages", _skip),
        # The dashboard's agent cannot be left out, but without its optional modules it starts sooner.
        patch("ray._private.utils.get_dashboard_dependency_error", ImportError),
    ):
        _reread_settings()
        yield


def _skip(*_: object, **__: object) -> None:
    pass


def _reread_settings() -> None:
    native = importlib.import_module("ray._raylet")
    native.Config.initialize("")
    native.AuthenticationTokenLoader.instance().reset_cache()


def _end_at_once() -> None:
    """Ray would first ask its processes to end with SIGTERM, and wait for them."""
    from unittest.mock import patch

    import ray
    from ray._private.node import Node

    kill = Node.kill_all_processes
    with patch.object(Node, "kill_all_processes", lambda node, **_: kill(node, False, allow_graceful=False, wait=True)):
        ray.shutdown()


@contextmanager
def embedded_ray(gpus: int) -> Iterator[None]:
    """For a thread of its own, whose mask of signals Ray's processes inherit."""
    import ray

    # A service manager sends SIGTERM to every process. If Ray's obeyed, its native code would end the driver too.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    shared_memory = shutil.disk_usage("/dev/shm").free if Path("/dev/shm").exists() else None
    with ExitStack() as stack:
        folder = stack.enter_context(private_folder())
        stack.callback(_end_at_once)
        with private_settings(folder), quiet_start():
            ray.init(
                "local",
                num_cpus=hardware.cores(),
                num_gpus=gpus,
                object_store_memory=object_store_bytes(hardware.cores(), hardware.memory_bytes(), shared_memory),
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.CRITICAL,
                _temp_dir=folder,
                _system_config={"enable_metrics_collection": False},
            )
        yield
