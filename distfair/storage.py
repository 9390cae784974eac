"""Files on a local disk or in object storage, behind one interface."""

import os
import posixpath
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import pyarrow as pa
from pyarrow import fs

from distfair.errors import InputError
from distfair.redaction import redact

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


class Folder:
    """A folder whose files appear whole or not at all."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.location = os.fspath(location)
        self.filesystem, self.root = filesystem(self.location)
        self.is_local = isinstance(self.filesystem, fs.LocalFileSystem)

    def __str__(self) -> str:
        """Safe to print; `location` may hold credentials."""
        return redact(self.location)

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
        if not self.is_local:
            # An object exists only once its upload is complete.
            with self.filesystem.open_output_stream(self.path(name), compression=None) as stream:
                stream.write(content)
            return
        target = Path(self.path(name))
        target.parent.mkdir(parents=True, exist_ok=True)
        draft = target.with_name(f".{uuid.uuid4().hex}{UNFINISHED}")
        try:
            draft.write_bytes(content)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)

    def remove(self, name: str) -> None:
        if self.has(name):
            self.filesystem.delete_file(self.path(name))
