"""A process that outlives the driver by a moment, to remove its temporary files and end its embedded Ray.

Even after `kill -9` the driver's end of a pipe closes, and that is the signal. This file is also that process's
script, so it imports nothing of distfair.
"""

import json
import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_lock = threading.Lock()
_paths: list[tuple[str, bool]] = []
_janitor: subprocess.Popen[bytes] | None = None


@contextmanager
def removing(path: str, *, holds_ray: bool = False) -> Iterator[None]:
    """Remove a local file or folder at the end, however that comes. If it is a Ray's, end that Ray's processes."""
    entry = (str(Path(path).absolute()), holds_ray)
    try:
        with _lock:
            _paths.append(entry)
            _tell_janitor()
        yield
    finally:
        _clean_up([entry])
        with _lock:
            _paths.remove(entry)
            _tell_janitor()


def _tell_janitor() -> None:
    global _janitor
    if _janitor is None:
        # In a session of its own, so that Ctrl-C does not reach it.
        _janitor = subprocess.Popen(
            [sys.executable, "-P", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            start_new_session=True,
        )
    if not _paths:
        _janitor.kill()
        _janitor.communicate()
        _janitor = None
        return
    assert _janitor.stdin
    with suppress(BrokenPipeError):  # Without it, the driver still cleans up when it can.
        _janitor.stdin.write(f"{json.dumps(_paths)}\n".encode())
        _janitor.stdin.flush()


def _clean_up(entries: list[tuple[str, bool]]) -> None:
    # Workers first, or they might write again.
    for path, holds_ray in entries:
        if holds_ray:
            end_ray_processes(path)
    for path, _ in entries:
        shutil.rmtree(path, ignore_errors=True)
        with suppress(OSError):
            Path(path).unlink()


def end_ray_processes(folder: str) -> None:
    """Those of the Ray that lives in this folder. Its agents would otherwise stay for a minute."""
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error):
            command = " ".join(process.cmdline())
            if (folder in command or command.startswith("ray::")) and process.environ().get("RAY_TMPDIR") == folder:
                process.kill()


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A service manager sends it to every process.
    latest = "[]"
    for line in sys.stdin:
        latest = line if line.endswith("\n") else latest
    _clean_up(json.loads(latest))
