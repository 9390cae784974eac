"""Files on a local disk or in object storage, behind one interface."""

import os
import posixpath
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow as pa
from pyarrow import fs

from distfair.errors import InputError
from distfair.storage.redaction import redact

UNFINISHED = ".unfinished"


def is_remote(location: str) -> bool:
    return "://" in location


def filesystem(location: str) -> tuple[fs.FileSystem, str]:
    """The file system that holds a path or URI, and the path within it."""
    if not is_remote(location):
        return fs.LocalFileSystem(), Path(location).expanduser().absolute().as_posix()
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    try:
        if location.startswith("s3://") and endpoint and not urlsplit(location).query and "@" not in location:
            # from_uri would ask AWS for the bucket's region, although the store is elsewhere.
            return fs.S3FileSystem(endpoint_override=endpoint), location.removeprefix("s3://").rstrip("/")
        return fs.FileSystem.from_uri(location.replace(" ", "%20"))
    except (pa.ArrowException, OSError) as error:
        raise InputError(redact(f"{location}: cannot be opened ({error}). Check the URI and credentials.")) from None


def output(location: str) -> AbstractContextManager[pa.NativeFile]:
    """A stream to a file that appears only once it is complete."""
    return _whole_or_absent(*filesystem(location), at_once=False)


@contextmanager
def _whole_or_absent(system: fs.FileSystem, path: str, at_once: bool) -> Iterator[pa.NativeFile]:
    is_local, folder = isinstance(system, fs.LocalFileSystem), posixpath.dirname(path)
    # An object that is uploaded in one piece is whole or absent already, and renaming would copy it.
    draft = path if at_once and not is_local else f"{folder}/.{uuid.uuid4().hex}{UNFINISHED}"
    if is_local:
        system.create_dir(folder)
    try:
        with system.open_output_stream(draft, compression=None) as stream:
            yield stream
        if draft != path:
            system.move(draft, path)
    except BaseException:
        if draft != path:
            with suppress(OSError):
                system.delete_file(draft)
        raise


class Folder:
    """A folder whose files appear whole or not at all."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.location = os.fspath(location)
        self.filesystem, self.root = filesystem(self.location)
        self.is_local = isinstance(self.filesystem, fs.LocalFileSystem)

    def __str__(self) -> str:
        """Safe to print; `location` may hold credentials."""
        return self.root if self.is_local else redact(self.location)

    @property
    def shown(self) -> str:
        """As short as it can be from the working folder."""
        inside = self.is_local and Path(self.root).is_relative_to(Path.cwd())
        return str(Path(self.root).relative_to(Path.cwd())) if inside else str(self)

    def __truediv__(self, name: str) -> "Folder":
        base, mark, query = self.location.partition("?") if is_remote(self.location) else (self.location, "", "")
        return Folder(f"{base.rstrip('/')}/{name}{mark}{query}")

    def path(self, name: str) -> str:
        return posixpath.join(self.root, name)

    def has(self, name: str) -> bool:
        return self.filesystem.get_file_info(self.path(name)).type != fs.FileType.NotFound

    def names(self, subfolder: str = "") -> list[str]:
        selector = fs.FileSelector(self.path(subfolder).rstrip("/"), allow_not_found=True)
        return sorted(info.base_name for info in self.filesystem.get_file_info(selector))

    def read(self, name: str) -> bytes:
        with self.filesystem.open_input_stream(self.path(name), compression=None) as stream:
            return stream.read()

    def write(self, name: str, content: bytes | memoryview | pa.Buffer) -> None:
        with _whole_or_absent(self.filesystem, self.path(name), at_once=True) as stream:
            stream.write(content)

    def remove(self, name: str) -> None:
        if self.has(name):
            self.filesystem.delete_file(self.path(name))
