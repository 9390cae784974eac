"""This process's connection to Ray: to a cluster, to an embedded Ray, or the one that the caller made."""

import logging
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress

from distfair.errors import InputError, RunError
from distfair.execution.failures import cause_of
from distfair.execution.in_process import WAKE_SECONDS
from distfair.execution.on_ray.embedded import embedded_ray
from distfair.execution.on_ray.liveness import Watch
from distfair.execution.on_ray.process_state import import_ray, quiet_start, restore_sigterm
from distfair.storage.redaction import redact

# How long leaving waits for Ray to end, and for one that is still starting. It then ends in the background.
END_SECONDS, INTERRUPTED_START_SECONDS = 20, 1

_lock = threading.Lock()
_latest: "Connection | None" = None


def caller_has_ray() -> bool:
    if "ray" not in sys.modules or (_latest and _latest.thread.is_alive()):
        return False
    import ray

    return ray.is_initialized()


class Connection:
    """Made and ended by a thread of its own.

    So the driver can work meanwhile, and Ray leaves the signal handlers alone. That thread must last, since on Linux
    an embedded Ray's processes die with the thread that started them.
    """

    def __init__(self, address: str | None, gpus: int) -> None:
        self.address, self.gpus, self.users = address, gpus, 0
        self.is_callers = caller_has_ray()
        self.is_embedded = address is None and not self.is_callers
        self.started, self.released = Future[None](), threading.Event()
        self.thread = threading.Thread(target=self._hold, daemon=True)
        if self.is_callers:
            self.started.set_result(None)
        else:
            import_ray()
            self.thread.start()

    @property
    def was_ended_by_caller(self) -> bool:
        import ray

        return self.started.done() and not self.started.exception() and not ray.is_initialized()

    def wait(self) -> None:
        while not wait([self.started], WAKE_SECONDS).done:
            pass
        restore_sigterm()
        if error := self.started.exception():
            problem = f"cluster.address: cannot join {self.address}" if self.address else "Ray did not start"
            raise RunError(redact(f"{problem} ({cause_of(error)}). --workers 0 runs without Ray.")) from error

    def _hold(self) -> None:
        try:
            with _joined(self.address) if self.address else embedded_ray(self.gpus):
                watch = Watch()
                self.started.set_result(None)
                watch.until(self.released)
        except BaseException as error:
            if not self.started.done():
                self.started.set_exception(error)


@contextmanager
def connected(address: str | None, gpus: int) -> Iterator[Connection]:
    """A process has one connection to Ray, so sessions that overlap share it."""
    global _latest
    with _lock:
        if _latest is None or not _latest.users:
            if _latest and _latest.thread.is_alive():
                _latest.thread.join()
            _latest = Connection(address, gpus)
        connection = _latest
        require_same_cluster(connection, address)
        connection.users += 1
    try:
        yield connection
    finally:
        with _lock:
            connection.users -= 1
            if not connection.users and not connection.is_callers:
                connection.released.set()
                hurried = not connection.started.done() and not isinstance(sys.exception(), Exception | None)
                connection.thread.join(INTERRUPTED_START_SECONDS if hurried else END_SECONDS)
                restore_sigterm()


def require_same_cluster(connection: Connection, address: str | None) -> None:
    if address and address != connection.address and not connection.is_callers:
        raise InputError(redact(f"cluster.address is {address}, but an open Session uses another Ray. Close it first."))


@contextmanager
def _joined(address: str) -> Iterator[None]:
    import ray

    try:
        with quiet_start():
            ray.init(address, log_to_driver=False, logging_level=logging.CRITICAL)
        yield
    finally:
        with suppress(Exception):
            ray.shutdown()
