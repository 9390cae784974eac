"""Delta, Iceberg and Hudi tables. Their folders also hold superseded files, so only their logs say what to read."""

import importlib
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from types import ModuleType

import pyarrow as pa
from pyarrow import fs

from distfair.errors import InputError
from distfair.reading.files import File, Opener, Snapshot
from distfair.reading.formats.columnar import Typed
from distfair.reading.formats.content import Content, Part
from distfair.storage.redaction import redact

_MARKS = {
    "Delta": re.compile(r"(^|.*/)_delta_log(/|$)"),
    "Hudi": re.compile(r"(^|.*/)\.hoodie(/|$|_partition_metadata)"),
    "Iceberg": re.compile(r"(^|.*/)metadata/[^/]*\.metadata\.json(\.gz)?$"),
}
_EXPORT = "export its current rows to a folder of plain Parquet"


def _mark_of(relative_path: str) -> tuple[str, str] | None:
    """The format that a file belongs to, and the folder of its table."""
    return next(((name, match[1]) for name, mark in _MARKS.items() if (match := mark.match(relative_path))), None)


def refuse_within(label: str, member: str) -> None:
    if mark := _mark_of(member):
        raise InputError(f"{label}: holds a {mark[0]} table. Unpack it, and give the table's folder.")


def find(folder: File, listed: list[fs.FileInfo], is_pattern: bool, notes: list[str]) -> File | None:
    """The table's current version, if the folder is such a table."""
    marks = {mark for info in listed if (mark := _mark_of(info.path.removeprefix(folder.path).lstrip("/")))}
    if not marks:
        return None
    name, within = min(marks, key=lambda mark: (len(mark[1]), mark[0]))
    if name == "Hudi":
        raise InputError(f"{folder.label}: is a Hudi table, which distfair cannot read. In Spark, {_EXPORT}.")
    if within or is_pattern:
        table = posixpath.join(folder.path, within).rstrip("/")
        raise InputError(f"{folder.label}: would take superseded files of a {name} table. Give its folder, {table}.")
    size = sum(info.size for info in listed if info.is_file)
    with _explained(folder.label, name):
        if name == "Delta":
            table = _library("deltalake", folder.label, name).DeltaTable(folder.location)
            notes.append(f"{folder.label}: read version {table.version()} of this Delta table.")
            return replace(folder, size=size, snapshot=Snapshot(name, f"{table.version()} {table.metadata().id}"))
        newest = _iceberg_metadata(folder, listed)
        notes.append(f"{folder.label}: read this Iceberg table as {newest} describes it.")
        return replace(folder, size=size, snapshot=Snapshot(name, newest))


def _iceberg_metadata(folder: File, listed: list[fs.FileInfo]) -> str:
    """Without a catalogue to ask, the hint or else the highest number is the current version."""
    versions = sorted(
        (int(match[1]), info.mtime_ns or 0, info.base_name)
        for info in listed
        if (match := re.match(r"v?(\d+).*\.metadata\.json", info.base_name))
    )
    for hint in (info for info in listed if info.base_name == "version-hint.text"):
        with Opener() as opener, opener.open(replace(folder, path=hint.path)) as stream:
            text = stream.read().decode().strip()
        versions = [each for each in versions if text in (str(each[0]), each[2], each[2].partition(".")[0])] or versions
    return versions[-1][2]


def open_snapshot(file: File) -> Content:
    assert file.snapshot
    with _explained(file.label, file.snapshot.format):
        return _Delta(file, file.snapshot) if file.snapshot.format == "Delta" else _Iceberg(file, file.snapshot)


class _Delta(Typed):
    def __init__(self, file: File, snapshot: Snapshot) -> None:
        library = _library("deltalake", file.label, "Delta")
        self.label, self.table = file.label, library.DeltaTable(file.location, version=int(snapshot.version.split()[0]))
        super().__init__(pa.schema(self.table.schema().to_arrow()))
        # Deleted rows and renamed columns take the library's own scan, which cannot be cut.
        self.is_plain = self.table.protocol().min_reader_version == 1
        self.most_parts = max(len(self.table.file_uris()), 1) if self.is_plain else 1
        self.piece_bytes = 2**25

    def record_batches(self, names: list[str], part: Part, rows: int) -> Iterator[pa.RecordBatch]:
        with _explained(self.label, "Delta"):
            if not self.is_plain:
                yield from pa.RecordBatchReader.from_stream(self.table.scan(names))
                return
            dataset = self.table.to_pyarrow_dataset()
            fragments = sorted(dataset.get_fragments(), key=lambda fragment: fragment.path)
            for fragment in fragments[slice(*part.of(len(fragments)))]:
                yield from fragment.to_batches(dataset.schema, names, batch_size=rows, use_threads=False)


class _Iceberg(Typed):
    def __init__(self, file: File, snapshot: Snapshot) -> None:
        tables = _library("pyiceberg.table", file.label, "Iceberg")
        self.label = file.label
        self.table = tables.StaticTable.from_metadata(f"{file.location.rstrip('/')}/metadata/{snapshot.version}")
        super().__init__(self.table.schema().as_arrow())
        self.tasks = sorted(self.table.scan().plan_files(), key=lambda task: task.file.file_path)
        self.most_parts, self.piece_bytes = max(len(self.tasks), 1), 2**25

    def record_batches(self, names: list[str], part: Part, rows: int) -> Iterator[pa.RecordBatch]:
        from pyiceberg.io.pyarrow import ArrowScan

        with _explained(self.label, "Iceberg"):
            scan = self.table.scan(selected_fields=tuple(names))
            reader = ArrowScan(self.table.metadata, self.table.io, scan.projection(), scan.row_filter)
            for task in self.tasks[slice(*part.of(len(self.tasks)))]:
                yield from reader.to_record_batches([task])


def _library(module: str, label: str, name: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError:
        remedy = f"Run `pip install 'distfair[{name.lower()}]'`, or {_EXPORT}"
        raise InputError(f"{label}: is a table in the {name} format. {remedy}.") from None


@contextmanager
def _explained(label: str, name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # These libraries have no common class of errors.
        cause = " ".join(str(error).split())[:200]
        raise InputError(
            redact(f"{label}: this {name} table cannot be read ({cause}). Mend it, or {_EXPORT}.")
        ) from None
