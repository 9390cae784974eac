"""Choose where a run's shards are evaluated, and connect to it."""

import logging
import os
import pickle
import signal
import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

from distfair.compute import hardware
from distfair.display import console
from distfair.errors import InputError, RunError
from distfair.execution import threads
from distfair.execution.worker import Outcome, Setup, Task
from distfair.job.cluster import Cluster
from distfair.storage.redaction import redact

CONNECT_SECONDS = 10


def address_of(cluster: Cluster) -> str | None:
    """Of the Ray cluster to join, if any."""
    address = cluster.address or os.environ.get("RAY_ADDRESS")
    return None if cluster.workers == 0 or address == "local" else address or None


def check(cluster: Cluster) -> None:
    """Find what would stop the evaluation before the data are read."""
    address = address_of(cluster)
    if address is None and cluster.device == "cuda":
        local_device(cluster)
    if address is None or address == "auto":
        return
    try:
        target = urlsplit(address if "://" in address else f"//{address}")
        socket.create_connection((target.hostname, target.port or 6379), CONNECT_SECONDS).close()
    except (OSError, ValueError) as error:
        raise RunError(
            redact(f"cluster.address: no Ray answers at {address} ({error}). Start it, or use --workers 0.")
        ) from None


def local_device(cluster: Cluster) -> str:
    if cluster.device == "cpu" or not (hardware.gpus() or cluster.device == "cuda"):
        return "cpu"
    if hardware.gpus() and hardware.can_compile_for_gpu():
        return "cuda"
    problem = "numba-cuda is not installed; add distfair's `cuda` extra" if hardware.gpus() else "torch sees no GPU"
    if cluster.device == "cuda":
        raise InputError(f"cluster.device is cuda, but {problem}. Or set it to auto.")
    console.note(f"Evaluating on the CPU, as {problem}.")
    return "cpu"


@contextmanager
def evaluating(
    cluster: Cluster, setup: Setup, tasks: Iterable[Task], count: int
) -> Iterator[tuple[Iterator[Outcome], Callable[[], str]]]:
    """Yields the outcomes, in any order, and a function that describes what computed them."""
    with ExitStack() as stack:
        if cluster.workers == 0:
            device = local_device(cluster)
            outcomes = threads.evaluate(setup, tasks, device)
            stack.callback(outcomes.close)
            yield outcomes, lambda: "one GPU" if device == "cuda" else f"{hardware.cores()} threads"
            return

        import ray

        from distfair.execution.scheduler import Scheduler

        if not ray.is_initialized():
            with _keeping_sigterm():
                stack.enter_context(_connected(cluster, setup))
        scheduler = Scheduler(cluster, setup, tasks, count)
        stack.callback(scheduler.close)
        yield scheduler.outcomes(), scheduler.describe


@contextmanager
def _connected(cluster: Cluster, setup: Setup) -> Iterator[None]:
    import ray

    from distfair.execution.on_ray.embedded import embedded_ray

    address = address_of(cluster)
    if address is None:
        gpus = hardware.gpus() if local_device(cluster) == "cuda" else 0
        with embedded_ray(gpus):
            yield
        return
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
    except Exception as error:
        raise RunError(redact(f"cluster.address: cannot join {address} ({str(error).splitlines()[0]}).")) from None
    try:
        yield
    finally:
        with suppress(Exception):
            ray.shutdown()


def _shared_bytes(setup: Setup) -> int:
    arrays: list[pickle.PickleBuffer] = []
    return len(pickle.dumps(setup, 5, buffer_callback=arrays.append)) + sum(each.raw().nbytes for each in arrays)


@contextmanager
def _keeping_sigterm() -> Iterator[None]:
    """Ray replaces the handler with one that would skip saving progress."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, handler)
