"""From a path, folder, glob or archive to the files that it stands for."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from fnmatch import fnmatchcase
from urllib.parse import quote, unquote

from pyarrow import fs

from distfair.errors import InputError
from distfair.job.source import MOVIELENS
from distfair.reading import datasets
from distfair.reading.datasets import downloads
from distfair.reading.files import File, Opener, check_growth
from distfair.reading.formats import lakes
from distfair.reading.request import Request
from distfair.storage import folder as storage
from distfair.storage.redaction import redact_uri

TAR_SUFFIXES = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
MOST_NESTED_ARCHIVES = 3


def find_files(location: str, request: Request, notes: list[str]) -> list[File]:
    shown = redact_uri(location)
    location = downloads.fetch(location) if location in MOVIELENS else location
    filesystem, path = storage.filesystem(location)
    info = filesystem.get_file_info(path)
    is_pattern = info.type == fs.FileType.NotFound
    if info.is_file:
        stored = [File(shown, location, path, info.size)]
    else:
        folder = _folder_of_pattern(path) if is_pattern else path
        is_deep = not is_pattern or path.removeprefix(folder).count("/") > 1
        listed = (
            filesystem.get_file_info(fs.FileSelector(folder, allow_not_found=True, recursive=is_deep)) if folder else []
        )
        table = File(shown, _beside(location, path, folder), folder, 0)
        if snapshot := lakes.find(table, listed, is_pattern, notes):
            return [snapshot]
        stored = [
            File(each.path, _beside(location, path, each.path), each.path, each.size, partition=_partition(within))
            for each in sorted(listed, key=lambda each: each.path)
            if each.is_file
            and _is_data(within := each.path.removeprefix(folder))
            and (not is_pattern or _matches(within, path.removeprefix(folder)))
        ]
    with Opener() as opener:
        files = [file for each in stored for file in _members(each, each.size, opener)]
    if not files:
        problem = "no such file or folder" if is_pattern else "holds no files"
        raise InputError(f"{shown}: {problem}. Check the path given for {request.name}.")
    names = [file.name for file in files]
    wanted = set(names) if is_pattern else datasets.wanted_files(names, request.role)
    if left_out := [name for name in names if name not in wanted]:
        taken = _some([name for name in names if name in wanted])
        notes.append(f"Took {taken} as {request.name}, and left out {_some(left_out)}.")
    return [file for file in files if file.name in wanted]


def _beside(location: str, path: str, other: str) -> str:
    """The location of another path on the same file system."""
    if not storage.is_remote(location):
        return other
    base, mark, query = location.partition("?")
    bucket = base.rstrip("/").rsplit("/", path.rstrip("/").count("/"))[0]
    return f"{bucket}/{quote(other.partition('/')[2], '/=')}{mark}{query}"


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _is_data(relative_path: str) -> bool:
    parts = (part for part in relative_path.lower().split("/") if "=" not in part and part != ".")
    return not any(part.startswith((".", "_", "readme", "~$")) or part.endswith("$folder$") for part in parts)


def _partition(relative_path: str) -> dict[str, str | None]:
    """Hive and Spark keep a column in the names of folders, as in `brand=Aero`."""
    pairs = (part.split("=", 1) for part in relative_path.split("/")[:-1] if "=" in part)
    return {unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value) for key, value in pairs}


def _folder_of_pattern(pattern: str) -> str:
    wildcard = re.search(r"[*?]", pattern) or re.search(r"\[[^/]*$", pattern)
    return posixpath.dirname(pattern[: wildcard.start()]) if wildcard else ""


def _matches(path: str, pattern: str) -> bool:
    return fnmatchcase(path, pattern.replace("**/", "*")) and ("**" in pattern or path.count("/") == pattern.count("/"))


def _members(file: File, packed: int, opener: Opener) -> Iterator[File]:
    """The file itself, unless it is an archive."""
    is_zip = file.stored_name.endswith(".zip")
    if not (is_zip or file.stored_name.endswith(TAR_SUFFIXES)):
        yield file
        return
    if len(file.members) >= MOST_NESTED_ARCHIVES:
        raise InputError(f"{file.label}: lies within more than {MOST_NESTED_ARCHIVES} archives. Unpack them first.")
    archive, unpacked = opener.archive(file, file.members, is_zip), 0
    for each in archive.infolist() if is_zip else archive:
        name, size = (each.filename, each.file_size) if is_zip else (each.name, each.size)
        check_growth(file.label, packed, unpacked := unpacked + size)
        lakes.refuse_within(file.label, name)
        if is_zip and each.flag_bits & 1:
            raise InputError(f"{file.label}: is locked with a password. Unpack it first.")
        if (not each.is_dir() if is_zip else each.isfile()) and _is_data(name):
            members, partition = (*file.members, name if is_zip else each), file.partition | _partition(name)
            member = replace(file, label=f"{file.label}/{name}", size=size, members=members, partition=partition)
            yield from _members(member, packed, opener)
