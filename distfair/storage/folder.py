"""Files on a local disk or in object storage, behind one interface."""

import os
import posixpath
import re
import time
from contextlib import AbstractContextManager, suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from distfair.errors import InputError
from distfair.storage.atomic import upload, whole_or_absent
from distfair.storage.redaction import redact, redact_uri

_IN_BUCKET = re.compile(r"(?P<bucket>(?:s3|gs|gcs)://[^/?]+)(?P<key>[^?]*)(?P<query>.*)", re.S)


def is_remote(location: str) -> bool:
    return "://" in location


def filesystem(location: str) -> tuple[fs.FileSystem, str]:
    """The file system that holds a path or URI, and the path within it."""
    if not is_remote(location):
        return fs.LocalFileSystem(), Path(location).expanduser().absolute().as_posix()
    try:
        if not (parts := _IN_BUCKET.fullmatch(location)):
            return fs.FileSystem.from_uri(location.replace(" ", "%20"))
        settings = tuple(item for item in os.environ.items() if item[0].startswith(("AWS_", "GOOGLE_")))
        system, bucket = _bucket(parts["bucket"] + parts["query"], settings)
        return system, bucket + unquote(parts["key"]).rstrip("/")
    except (pa.ArrowException, OSError) as error:
        shown, cause = redact_uri(location), redact(str(error), location)
        raise InputError(f"{shown}: cannot be opened ({cause}). Check the URI and credentials.") from None


@lru_cache(maxsize=16)
def _bucket(uri: str, settings: tuple[tuple[str, str], ...]) -> tuple[fs.FileSystem, str]:
    """A client is slow to make, so each bucket keeps one for as long as the credentials stay the same."""
    endpoint = dict(settings).get("AWS_ENDPOINT_URL_S3") or dict(settings).get("AWS_ENDPOINT_URL")
    if endpoint and re.fullmatch(r"s3://[^?@]+", uri):
        # from_uri would ask AWS for the bucket's region, although the store is elsewhere.
        return fs.S3FileSystem(endpoint_override=endpoint), uri.removeprefix("s3://")
    return fs.FileSystem.from_uri(uri)


def output(location: str) -> AbstractContextManager[pa.NativeFile]:
    """A stream to a file that appears only once it is complete."""
    return whole_or_absent(*filesystem(location))


class FileInfo(NamedTuple):
    size: int  # bytes
    modified: float  # seconds since the epoch, by the storage's clock

    @property
    def age(self) -> float:
        return time.time() - self.modified


class Folder:
    """A folder whose files appear whole or not at all. Making or unpickling one touches no storage."""

    def __init__(self, location: str | os.PathLike[str]) -> None:
        self.location = os.fspath(location)
        self.is_local = not is_remote(self.location) or self.location.startswith("file://")
        # A worker has another working folder.
        self.absolute = filesystem(self.location)[1] if self.is_local else self.location

    def __reduce__(self) -> tuple[Any, ...]:
        return Folder, (self.absolute,)

    @cached_property
    def _opened(self) -> tuple[fs.FileSystem, str]:
        return filesystem(self.absolute)

    @property
    def filesystem(self) -> fs.FileSystem:
        return self._opened[0]

    @property
    def root(self) -> str:
        """Its path within `filesystem`."""
        return self._opened[1]

    def __str__(self) -> str:
        """Safe to print; `location` and `absolute` may hold credentials."""
        return self.absolute if self.is_local else redact_uri(self.location)

    @property
    def shown(self) -> str:
        """As short as it can be from the working folder."""
        inside = self.is_local and Path(self.root).is_relative_to(Path.cwd())
        return str(Path(self.root).relative_to(Path.cwd())) if inside else str(self)

    def __truediv__(self, name: str) -> "Folder":
        base, mark, query = (self.absolute, "", "") if self.is_local else self.location.partition("?")
        return Folder(f"{base.rstrip('/')}/{name}{mark}{query}")

    def path(self, name: str) -> str:
        return posixpath.join(self.root, name)

    def has(self, name: str) -> bool:
        return self.filesystem.get_file_info(self.path(name)).type != fs.FileType.NotFound

    def info(self, name: str) -> FileInfo | None:
        """None unless it is a file."""
        found = self.filesystem.get_file_info(self.path(name))
        return FileInfo(found.size, found.mtime_ns / 1e9) if found.is_file else None

    def names(self, subfolder: str = "") -> list[str]:
        selector = fs.FileSelector(self.path(subfolder).rstrip("/"), allow_not_found=True)
        return sorted(info.base_name for info in self.filesystem.get_file_info(selector))

    def read(self, name: str) -> bytes:
        with self.filesystem.open_input_stream(self.path(name), compression=None) as stream:
            return stream.read()

    def open(self, name: str) -> pa.NativeFile:
        """For random access: `read_at(size, offset)` fetches only that range, and threads may share it."""
        return self.filesystem.open_input_file(self.path(name))

    def write(self, name: str, content: bytes | memoryview | pa.Buffer) -> None:
        if self.is_local:
            with self.output(name) as stream:
                stream.write(content)
        else:
            upload(self.filesystem, self.path(name), [content])

    def output(self, name: str) -> AbstractContextManager[pa.NativeFile]:
        """A stream to a file that appears when the block ends without an error. Until then the old one stays."""
        return whole_or_absent(self.filesystem, self.path(name))

    def remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self.path(name))

    def remove_tree(self) -> None:
        """Remove the folder and all in it, if it exists."""
        with suppress(FileNotFoundError):
            self.filesystem.delete_dir(self.root)
