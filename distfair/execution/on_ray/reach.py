"""Find out whether a worker sees the driver's files. The same path on another node may be another folder."""

import posixpath
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import NamedTuple

from pyarrow import fs

from distfair.errors import InputError
from distfair.execution.stage import Stage
from distfair.storage.folder import Folder, filesystem, is_remote

# One name, so that a resumed run removes the marker of one that was killed.
MARKER = ".probe"
# Requests are slow, and a URI means the same everywhere, so a few objects speak for the rest.
MOST_REMOTE_FILES = 8
# A store behind a firewall gives no answer at all.
ANSWER_SECONDS = 30
# So a worker does not ask one that has failed it again for a while.
FAILED_STORE_SECONDS = 600

_failed_stores: dict[str, float] = {}


class KnownFile(NamedTuple):
    """A file as the driver sees it."""

    location: str
    inside: str  # its path within that location, if that is a folder
    size: int | None
    modified: float | None


class Probes(NamedTuple):
    """What a worker must see to load, and to save, for itself. None where only the driver can."""

    files: list[KnownFile] | None
    markers: dict[str, bytes] | None  # of each folder


@contextmanager
def probes_for(stage: Stage) -> Iterator[Probes]:
    reads, writes = stage.reads(), stage.writes()
    with ExitStack() as stack:
        markers = None if writes is None else {each: stack.enter_context(_marker(Folder(each))) for each in writes}
        files = None
        with suppress(OSError):  # Loading on the driver will then say what is wrong.
            files = None if reads is None else [_known_file(location) for location in _sample(reads)]
        yield Probes(files, markers)


def can_load(probes: Probes) -> bool:
    return probes.files is not None and all(_passes(file.location, partial(_sees, file)) for file in probes.files)


def can_save(probes: Probes) -> bool:
    markers = probes.markers
    return markers is not None and all(_passes(each, partial(_shares, each, markers[each])) for each in markers)


def _sample(locations: list[str]) -> list[str]:
    one_for_each_folder = {posixpath.dirname(each): each for each in locations if is_remote(each)}
    remote = list(one_for_each_folder.values())
    step = len(remote) // MOST_REMOTE_FILES + 1
    return [*(each for each in locations if not is_remote(each)), *remote[::step]]


def _known_file(location: str) -> KnownFile:
    """The file itself, or one file of the folder."""
    system, root = filesystem(location)
    info = system.get_file_info(root)
    while info.type == fs.FileType.Directory:
        entries = [each for each in system.get_file_info(fs.FileSelector(info.path)) if each.base_name[0] != "."]
        if not entries:
            break
        info = min(entries, key=lambda entry: not entry.is_file)
    return KnownFile(location, info.path.removeprefix(root), info.size, _modified(info))


def _modified(info: fs.FileInfo) -> float | None:
    return info.mtime_ns // 10**9 if info.is_file and info.mtime_ns else None  # Some listings give whole seconds.


def _sees(file: KnownFile) -> bool:
    system, root = filesystem(file.location)
    info = system.get_file_info(root + file.inside)
    if info.is_file:
        system.open_input_file(info.path).close()
    return info.type != fs.FileType.NotFound and (info.size, _modified(info)) == (file.size, file.modified)


@contextmanager
def _marker(folder: Folder) -> Iterator[bytes]:
    content = uuid.uuid4().hex.encode()
    folder.write(MARKER, content)
    try:
        yield content
    finally:
        with suppress(OSError):
            for name in folder.names():
                if name.startswith(MARKER):  # A worker that died during its check leaves a file too.
                    folder.remove(name)


def _shares(location: str, content: bytes) -> bool:
    folder = Folder(location)
    if not folder.has(MARKER) or folder.read(MARKER) != content:
        return False
    name = f"{MARKER}-{uuid.uuid4().hex}"
    try:
        folder.write(name, b"")
        folder.remove(name)
    except OSError:  # It may still read there.
        return False
    return True


def _passes(location: str, check: Callable[[], bool]) -> bool:
    store = "/".join(location.split("/")[:3]) if is_remote(location) else location
    if time.monotonic() < _failed_stores.get(store, 0):
        return False
    answers: list[bool] = []

    def answer() -> None:
        with suppress(OSError, InputError):
            answers.append(check())

    thread = threading.Thread(target=answer, daemon=True)
    thread.start()
    thread.join(ANSWER_SECONDS)
    if not answers:
        _failed_stores[store] = time.monotonic() + FAILED_STORE_SECONDS
    return any(answers)
