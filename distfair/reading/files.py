"""From a path, folder, glob or archive to the files that it stands for."""

import io
import posixpath
import re
import zipfile
from collections.abc import Callable
from fnmatch import fnmatchcase
from functools import partial
from typing import IO, Any, NamedTuple

import pyarrow as pa
from pyarrow import fs

from distfair.errors import InputError
from distfair.job import limits
from distfair.job.source import MOVIELENS
from distfair.reading import downloads, layouts
from distfair.storage import folder as storage
from distfair.storage.redaction import redact

_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


class File(NamedTuple):
    label: str  # for messages
    name: str  # in lower case, without its folder or a packer's suffix
    open: Callable[[], IO[bytes]]  # unpacked


def find(location: str, role: str, notes: list[str]) -> list[File]:
    filesystem, path = storage.filesystem(downloads.fetch(location) if location in MOVIELENS else location)
    shown, info = redact(location), filesystem.get_file_info(path)
    if info.is_file:
        found = [info]
    elif info.type == fs.FileType.Directory:
        found = _files_under(filesystem, path, recursive=True)
    else:
        found = _matching(filesystem, path)
    files = [file for each in found for file in _unpacked(filesystem, each, shown if info.is_file else each.path)]
    if not files:
        problem = "no such file or folder" if info.type == fs.FileType.NotFound else "holds no files"
        raise InputError(f"{shown}: {problem}. Check the path given for {role}.")
    wanted = [file for file in files if layouts.is_wanted(file.name, role)]
    if info.type != fs.FileType.NotFound and 0 < len(wanted) < len(files):
        others = [file.name for file in files if not layouts.is_wanted(file.name, role)]
        notes.append(f"Took {_some([file.name for file in wanted])} as {role}, and left out {_some(others)}.")
        return wanted
    return files


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _is_data(relative_path: str) -> bool:
    return not any(part.lower().startswith((".", "_", "readme")) for part in relative_path.split("/"))


def _files_under(filesystem: fs.FileSystem, folder: str, recursive: bool) -> list[fs.FileInfo]:
    listed = filesystem.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=recursive))
    found = (info for info in listed if info.is_file and _is_data(info.path.removeprefix(folder)))
    return sorted(found, key=lambda info: info.path)


def _matching(filesystem: fs.FileSystem, pattern: str) -> list[fs.FileInfo]:
    wildcard = re.search(r"[*?]", pattern) or re.search(r"\[[^/]*$", pattern)
    if not wildcard:
        return []
    folder = posixpath.dirname(pattern[: wildcard.start()])
    rest = pattern.removeprefix(folder)
    return [
        info
        for info in _files_under(filesystem, folder, recursive=rest.count("/") > 1)
        if fnmatchcase(info.path.removeprefix(folder), rest.replace("**/", "*"))
        and ("**" in rest or info.path.count("/") == pattern.count("/"))
    ]


def _unpacked(filesystem: fs.FileSystem, info: fs.FileInfo, label: str) -> list[File]:
    name, raw = info.base_name.lower(), partial(filesystem.open_input_file, info.path)
    if not name.endswith(".zip"):
        return [_file(label, name, raw, info.size)]
    archive = zipfile.ZipFile(raw())
    members = [member for member in archive.infolist() if not member.is_dir() and _is_data(member.filename)]
    _check_growth(label, info.size, sum(member.file_size for member in members))
    if any(member.flag_bits & 1 for member in members):
        raise InputError(f"{label}: is locked with a password. Unpack it first.")
    return [
        _file(
            f"{label}/{each.filename}",
            posixpath.basename(each.filename).lower(),
            partial(archive.open, each),
            info.size,
        )
        for each in sorted(members, key=lambda member: member.filename)
    ]


def _file(label: str, name: str, raw: Callable[[], Any], size: int) -> File:
    stem, suffix = posixpath.splitext(name)
    if suffix not in _CODECS:
        return File(label, name, raw)
    return File(label, stem, lambda: io.BufferedReader(_Unpacking(label, raw(), _CODECS[suffix], size)))


def _check_growth(label: str, packed: int, unpacked: int) -> None:
    if unpacked > min(limits.UNPACKED_BYTES, max(limits.ANY_RATIO_BYTES, limits.PACKING_RATIO * packed)):
        limit = f"{limits.PACKING_RATIO} times its size or {limits.UNPACKED_BYTES // 10**9} GB"
        raise InputError(f"{label}: unpacks to more than the limit of {limit}. If it is real data, unpack it first.")


class _Unpacking(io.RawIOBase):
    """A stream does not say how large it will be, so its growth is checked as it is read."""

    def __init__(self, label: str, raw: Any, codec: str, size: int) -> None:
        self.label, self.raw, self.size, self.unpacked = label, raw, size, 0
        self.stream = pa.CompressedInputStream(raw, codec)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self.stream.readinto(buffer)
        self.unpacked += count
        _check_growth(self.label, min(self.raw.tell(), self.size), self.unpacked)
        return count
