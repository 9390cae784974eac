"""Pieces of a table, each of which a worker can read alone."""

import csv
import hashlib
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import polars as pl
import pyarrow as pa

from distfair.errors import InputError
from distfair.reading import formats
from distfair.reading.batches import Batch, Cleaner
from distfair.reading.columns import Columns, choose_columns
from distfair.reading.counts import RowCounts
from distfair.reading.files import File, Opener
from distfair.reading.formats.content import WHOLE, Content, Part
from distfair.reading.request import Request
from distfair.storage.redaction import redact

HASHED_BYTES = 2**23


class Piece:
    def batches(self, counts: RowCounts) -> Iterator[Batch]:
        """Adds what it reads and drops to `counts`. No batch is empty, and a piece may have none."""
        raise NotImplementedError

    def fingerprint(self) -> str:
        """Of its bytes and of how they are read. Those of all of a table's pieces, together, fix its rows."""
        raise NotImplementedError


@dataclass
class FramePiece(Piece):
    request: Request
    columns: Columns
    label: str
    content: Content

    def batches(self, counts: RowCounts) -> Iterator[Batch]:
        with explained(self.label):
            yield from _cleaned(self.content, WHOLE, Cleaner(self.request, self.columns, self.label, counts))


@dataclass
class FilePiece(Piece):
    """Several small files, or a part of a large one."""

    request: Request
    columns: Columns  # as chosen in the table's first file
    names: list[str]  # of all of that file's columns
    notes: list[str]  # on that file
    files: list[File]
    part: Part = WHOLE

    def batches(self, counts: RowCounts) -> Iterator[Batch]:
        with Opener() as opener:
            for file in self.files:
                with explained(file.label):
                    yield from self._batches_of(file, opener, counts)

    def _batches_of(self, file: File, opener: Opener, counts: RowCounts) -> Iterator[Batch]:
        content = formats.open_file(file, opener, self.request, self.names)
        if content is None or (content.names != self.names and content.is_empty()):
            return
        before, columns = counts.read, self._columns_of(content, file.label)
        yield from _cleaned(content, self.part, Cleaner(self.request, columns, file.label, counts))
        for note in (*content.notes, *columns.notes):
            if note not in self.notes:
                counts.remark(f"from files where {note}", counts.read - before)

    def _columns_of(self, content: Content, label: str) -> Columns:
        if content.names == self.names:
            return self.columns
        columns = choose_columns(content, self.request, label)
        odd = {*columns.fields, *columns.others} ^ {*self.columns.fields, *self.columns.others}
        if odd or len(columns.dimensions) != len(self.columns.dimensions):
            problem = f"differs from the first file in having {', '.join(sorted(odd)) or 'other dimensions'}"
            raise InputError(f"{label}: {problem}. Give all the files the same columns.")
        return replace(columns, dated=self.columns.dated)

    def fingerprint(self) -> str:
        request = replace(self.request, argument=None)
        state = hashlib.sha256(repr((request, replace(self.columns, notes=[]), self.names, self.part)).encode())
        with Opener() as opener:
            for file in self.files:
                state.update(repr((file.size, file.partition)).encode())
                if file.snapshot:
                    state.update(repr(file.snapshot).encode())
                    continue
                with explained(file.label), opener.stored(file) as stream:
                    start, end = self.part.of(file.size)
                    if start:
                        stream.seek(start)
                    for at in range(start, end, HASHED_BYTES):
                        state.update(stream.read(min(HASHED_BYTES, end - at)))
        return state.hexdigest()[:32]


def _cleaned(content: Content, part: Part, cleaner: Cleaner) -> Iterator[Batch]:
    for stored in content.read(cleaner.columns.places, part, cleaner.counts):
        if len(next(iter(stored.values()))) and len(batch := cleaner.clean(stored)):
            yield batch


@contextmanager
def explained(label: str) -> Iterator[None]:
    """Turns the libraries' complaints about a file into one line that names it."""
    try:
        yield
    except (
        OSError,
        EOFError,
        UnicodeError,
        csv.Error,
        lzma.LZMAError,
        tarfile.TarError,
        zlib.error,
        zipfile.BadZipFile,
        pa.ArrowException,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as error:
        cause = (str(error).splitlines() or [type(error).__name__])[0][:200]
        is_encoding = isinstance(error, UnicodeError) or "utf" in cause.lower()
        remedy = "Save it as UTF-8" if is_encoding else "Check that it is whole and that you may read it"
        raise InputError(redact(f"{label}: cannot be read ({cause}). {remedy}.")) from None
