"""Run MLflow in a process of its own.

It takes seconds to import and to open a store, which another core can spend while the run goes on. Importing it also
changes loggers and starts its telemetry, and neither should happen to the caller's process.
"""

import gc
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from distfair.errors import InputError, TrackingError

STOP_SECONDS = 2


class MlflowProcess:
    """Calls run there one at a time, in order. It ends with `close`, or with this process."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        # In a thread, no interrupt can cut a request or a reply in half.
        self._thread = ThreadPoolExecutor(1)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """The function must be importable. Its result and its errors come back through the future."""
        try:
            self._process = self._process or _start()
        except OSError as error:
            raise TrackingError(f"MLflow cannot be started: {error}") from None
        return self._thread.submit(_exchange, self._process, pickle.dumps((function, arguments)))

    def close(self) -> None:
        if process := self._process:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(STOP_SECONDS)
            process.kill()
            self._thread.shutdown(cancel_futures=True)
            with suppress(OSError), process:  # Closes the pipes, and waits.
                pass


def _start() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # MLflow's own messages may quote a URI with its password.
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"},
        start_new_session=True,  # After Ctrl-C it must still mark the run as killed.
    )


def _exchange(process: subprocess.Popen[bytes], request: bytes) -> Any:
    assert process.stdin and process.stdout
    try:
        process.stdin.write(request)
        process.stdin.flush()
        reply = pickle.load(process.stdout)
    except (OSError, EOFError, pickle.UnpicklingError):
        raise TrackingError(f"MLflow's process ended early, with code {process.wait()}") from None
    if isinstance(reply, Exception):
        raise reply
    return reply


def _serve() -> None:
    gc.set_threshold(500_000)  # Its imports make many lasting objects, and no garbage.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not be taken for a reply.
    requests: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                requests.put(pickle.load(sys.stdin.buffer))
        finally:  # The caller has gone.
            os.kill(os.getpid(), signal.SIGTERM)
            threading.Event().wait(STOP_SECONDS)
            os._exit(1)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that temporary files are removed
    try:
        threading.Thread(target=listen, daemon=True).start()
        while True:
            function, arguments = requests.get()
            try:
                reply = function(*arguments)
            except (InputError, TrackingError) as error:
                reply = error
            pickle.dump(reply, replies)
            replies.flush()
    finally:
        os._exit(0)  # Unloading MLflow would take longer than the last call.


if __name__ == "__main__":
    _serve()
