"""Write a file so that it is whole or absent, however the writer ends."""

import os
import posixpath
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress

import pyarrow as pa
from pyarrow import fs

UNFINISHED = ".unfinished"  # how the name of a local draft ends
UPLOAD_BYTES = 64 * 2**20  # in memory at once


def whole_or_absent(system: fs.FileSystem, path: str) -> AbstractContextManager[pa.NativeFile]:
    return _renamed(system, path) if isinstance(system, fs.LocalFileSystem) else _spooled(system, path)


@contextmanager
def _renamed(system: fs.FileSystem, path: str) -> Iterator[pa.NativeFile]:
    folder = posixpath.dirname(path)
    draft = f"{folder}/.{uuid.uuid4().hex}{UNFINISHED}"
    system.create_dir(folder)
    try:
        with system.open_output_stream(draft, compression=None) as stream:
            yield stream
        system.move(draft, path)
    except BaseException:
        with suppress(OSError):
            system.delete_file(draft)
        raise


@contextmanager
def _spooled(system: fs.FileSystem, path: str) -> Iterator[pa.NativeFile]:
    """Object storage renames by copying, which stops at 5 GB, and Arrow cannot abandon an upload.

    So the upload starts once the content is whole. Until then it is in a file with no name, which no crash can leave.
    """
    with tempfile.TemporaryFile() as spool:
        with pa.PythonFile(os.fdopen(os.dup(spool.fileno()), "wb"), mode="w") as stream:
            yield stream
        spool.seek(0)
        upload(system, path, iter(lambda: spool.read(UPLOAD_BYTES), b""))


def upload(system: fs.FileSystem, path: str, parts: Iterable[bytes | memoryview | pa.Buffer]) -> None:
    """The object appears when its stream is closed, and not if a part was refused."""

    def send() -> None:
        with system.open_output_stream(path, compression=None) as stream:
            for part in parts:
                stream.write(part)
                stream.flush()

    # Signals interrupt the main thread alone, where they would close the stream on half of the content.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(send).result()
