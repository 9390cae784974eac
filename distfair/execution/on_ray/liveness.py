"""Notice that Ray is gone before its native code does. That would end the driver with exit code 1, the gate's."""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

CHECK_SECONDS = 1
# A head with fault tolerance may come back, so it gets most of the time that Ray itself would give it.
PATIENCE_VARIABLE, RAYS_PATIENCE_SECONDS, SHARE_OF_PATIENCE = "RAY_gcs_rpc_server_reconnect_timeout_s", 60, 0.7

_handlers: list[Callable[[str], None]] = []


@contextmanager
def when_ray_is_lost(handler: Callable[[str], None]) -> Iterator[None]:
    """The handler gets the cause, and must end the process. It runs in another thread, as Ray may hold the main one."""
    _handlers.append(handler)
    try:
        yield
    finally:
        _handlers.remove(handler)


class Watch:
    """Make it while Ray is known to be up."""

    def __init__(self) -> None:
        import ray

        context = ray.get_runtime_context()
        host, _, port = context.gcs_address.rpartition(":")
        [node] = [each for each in ray.nodes() if each["NodeID"] == context.get_node_id()]
        self.head, self.node = (host.strip("[]"), int(port)), (node["NodeManagerAddress"], node["NodeManagerPort"])

    def until(self, released: threading.Event) -> None:
        patience = SHARE_OF_PATIENCE * float(os.environ.get(PATIENCE_VARIABLE, RAYS_PATIENCE_SECONDS))
        head_answered = time.monotonic()
        while not released.wait(CHECK_SECONDS):
            for handler in _handlers:
                if not _error_of(self.head):
                    head_answered = time.monotonic()
                elif time.monotonic() - head_answered > patience:
                    handler(f"Ray's head has not answered for {patience:.0f} s")
                if isinstance(_error_of(self.node), ConnectionRefusedError):
                    handler("Ray has ended on the driver's node")


def _error_of(address: tuple[str, int]) -> OSError | None:
    try:
        socket.create_connection(address, CHECK_SECONDS).close()
    except OSError as error:
        return error
    return None
