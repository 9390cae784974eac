"""A file, perhaps packed or within archives, and how to open it."""

import io
import lzma
import posixpath
import tarfile
import zipfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

import pyarrow as pa

from distfair.errors import InputError
from distfair.job import limits
from distfair.storage import folder as storage

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd", ".lz4": "lz4", ".xz": "xz"}
# A member of a tar archive is kept in memory up to this size, since going back to its start is slow.
KEPT_BYTES = 2**26


class Snapshot(NamedTuple):
    """One version of a table that its own library reads."""

    format: str
    version: str


@dataclass(frozen=True)
class File:
    label: str  # for messages
    location: str  # a path or URI, which may hold credentials
    path: str  # within its file system
    size: int  # as stored, or as its archive gives it
    members: tuple[str | tarfile.TarInfo, ...] = ()  # the way to it through zip and tar archives
    partition: dict[str, str | None] = field(default_factory=dict)  # columns that its folders' names give
    snapshot: Snapshot | None = None

    @property
    def stored_name(self) -> str:
        last = self.members[-1] if self.members else self.path
        return posixpath.basename(last if isinstance(last, str) else last.name).lower()

    @property
    def codec(self) -> str | None:
        return CODECS.get(posixpath.splitext(self.stored_name)[1])

    @property
    def name(self) -> str:
        """In lower case, without its folder or a packer's suffix."""
        return posixpath.splitext(self.stored_name)[0] if self.codec else self.stored_name

    @property
    def can_be_cut(self) -> bool:
        return not self.members and not self.codec

    @property
    def is_sequential(self) -> bool:
        return any(not isinstance(member, str) for member in self.members) and not self.path.lower().endswith(".tar")


class Opener(ExitStack):
    """Keeps each archive open while its members are read."""

    def __init__(self) -> None:
        super().__init__()
        self._archives: dict[tuple, Any] = {}
        self._kept: tuple[File | None, bytes] = (None, b"")

    def open(self, file: File) -> IO[bytes]:
        """Unpacked."""
        return io.BufferedReader(_Unpacking(file, self.stored(file))) if file.codec else self.stored(file)

    def seekable(self, file: File) -> IO[bytes]:
        if file.can_be_cut:
            return self.enter_context(self.stored(file))
        with self.open(file) as stream:
            return io.BytesIO(stream.read())

    def stored(self, file: File) -> IO[bytes]:
        if not file.is_sequential or file.size > KEPT_BYTES:
            return self._member(file, file.members)
        if self._kept[0] is not file:
            self._kept = file, self._member(file, file.members).read()
        return io.BytesIO(self._kept[1])

    def archive(self, file: File, members: tuple, is_zip: bool) -> Any:
        key = (file.path, *(member if isinstance(member, str) else member.offset for member in members))
        if key not in self._archives:
            stream = self.enter_context(self._member(file, members))
            self._archives[key] = (
                zipfile.ZipFile(stream) if is_zip else self.enter_context(tarfile.open(fileobj=stream))  # noqa: SIM115
            )
        return self._archives[key]

    def _member(self, file: File, members: tuple) -> IO[bytes]:
        if not members:
            return storage.filesystem(file.location)[0].open_input_file(file.path)
        is_zip = isinstance(members[-1], str)
        archive = self.archive(file, members[:-1], is_zip)
        return archive.open(members[-1]) if is_zip else archive.extractfile(members[-1])


def check_growth(label: str, packed: int, unpacked: int) -> None:
    if unpacked > min(limits.UNPACKED_BYTES, max(limits.ANY_RATIO_BYTES, limits.PACKING_RATIO * packed)):
        limit = f"{limits.PACKING_RATIO} times its size or {limits.UNPACKED_BYTES // 10**9} GB"
        raise InputError(f"{label}: unpacks to more than the limit of {limit}. If it is real data, unpack it first.")


class _Unpacking(io.RawIOBase):
    """A stream does not say how large it will be, so its growth is checked as it is read."""

    def __init__(self, file: File, packed: IO[bytes]) -> None:
        self.file, self.packed, self.unpacked = file, packed, 0
        self.stream = lzma.LZMAFile(packed) if file.codec == "xz" else pa.CompressedInputStream(packed, file.codec)  # noqa: SIM115

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self.stream.readinto(buffer)
        self.unpacked += count
        check_growth(self.file.label, min(self.packed.tell(), self.file.size), self.unpacked)
        return count

    def close(self) -> None:
        self.packed.close()
        super().close()
