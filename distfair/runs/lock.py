"""Two runs cannot write one folder."""

import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import filelock

from distfair.display import console
from distfair.errors import InputError, RunError
from distfair.storage.folder import Folder

LOCK_FILE = ".lock"
# Object storage has no locks. The holder rewrites a file every beat, and one that stands still is abandoned.
BEAT_SECONDS, BEATS_TO_WAIT = 2.0, 6


@contextmanager
def locked(folder: Folder) -> Iterator[Callable[[], None]]:
    """Yields a check to call before each write."""
    busy = InputError(f"{folder}: another run is writing here. Wait for it, or choose another --out.")
    if not folder.is_local:
        yield from _leased(folder, busy)
        return
    lock = filelock.FileLock(Path(folder.path(LOCK_FILE)), timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise busy from None
    try:
        yield lambda: None
    finally:
        lock.release()


def _leased(folder: Folder, busy: InputError) -> Iterator[Callable[[], None]]:
    def lease() -> bytes:
        return folder.read(LOCK_FILE) if folder.has(LOCK_FILE) else b""

    if seen := lease():
        console.note(f"Checking whether another run still writes to {folder}")
        for _ in range(BEATS_TO_WAIT):
            time.sleep(BEAT_SECONDS)
            if lease() not in (seen, b""):
                raise busy
    name, lost, released = uuid.uuid4().hex.encode(), threading.Event(), threading.Event()
    folder.write(LOCK_FILE, name)
    time.sleep(BEAT_SECONDS / 2)  # Of two that start together, the later write wins.
    if lease() != name:
        raise busy

    def keep() -> None:
        for beat in count():
            with suppress(OSError):
                if not lease().startswith(name):
                    return lost.set()
                folder.write(LOCK_FILE, b"%s %d" % (name, beat))
            if released.wait(BEAT_SECONDS):
                return None
        return None

    def check() -> None:
        if lost.is_set():
            raise RunError(f"{folder}: another run has taken this folder over.")

    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield check
    finally:
        released.set()
        keeper.join()
        with suppress(OSError):
            if not lost.is_set():
                folder.remove(LOCK_FILE)
