"""Any table that a job names: its columns, and pieces that can be read in parallel."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

import polars as pl
import pyarrow as pa

from distfair.errors import InputError
from distfair.job.source import Source
from distfair.reading import arrays, formats
from distfair.reading.batches import Batch
from distfair.reading.columns import choose_columns
from distfair.reading.counts import RowCounts
from distfair.reading.files import File, Opener
from distfair.reading.finding import find_files
from distfair.reading.formats.content import Content, Part
from distfair.reading.formats.frames import open_frame
from distfair.reading.ids import Ids, clean_ids
from distfair.reading.pieces import FilePiece, FramePiece, Piece, explained
from distfair.reading.request import FIELDS, Request
from distfair.reading.times import parse_time
from distfair.storage.redaction import redact_uri

__all__ = ["Batch", "Ids", "Piece", "Table", "clean_ids", "open_table", "parse_time"]

MOST_FILES_IN_A_PIECE = 256


def open_table(
    source: Source,
    role: str,
    shared_columns: Mapping | None = None,
    *,
    argument: str | None = None,
    separator: str | None = None,
    time: bool = False,
    others: Sequence[str] | None = None,
) -> "Table":
    """Reads only the start of the first file.

    `shared_columns` must fit interactions and history; other tables use what they can of it. `argument` is the Python
    argument that gave the table, or its dotted key in the job. `time` requires a column of times. `others` names the
    attributes to read from a table of users or providers, if not all.
    """
    side = role.removesuffix("_embeddings")
    role, argument = ("embeddings", argument or f"model.{role}") if side != role else (role, argument)
    required, optional = FIELDS[role]
    if time:
        required, optional = (*required, "time"), tuple(each for each in optional if each != "time")
    hinted = dict(shared_columns or {})
    named = {**hinted, **source.columns} if role in ("interactions", "history", "survey") else dict(source.columns)
    if provider := getattr(source, "provider", None):
        named["provider"] = provider
    if role == "embeddings":
        required = (side if side != role else "item" if "item" in named else "user" if "user" in named else "id",)
    settings = source.model_copy(update={"path": None} | ({"separator": separator} if separator else {}))
    kept = None if others is None else tuple(others)
    return Table(source, Request(role, settings, required, optional, named, hinted, argument, kept))


class Table:
    def __init__(self, source: Source, request: Request) -> None:
        self.role = request.role
        self.in_memory = not isinstance(source.path, str)
        self.label = f"the {request.name} frame" if self.in_memory else redact_uri(source.path)
        self.notes: list[str] = []  # every guess, and each column chosen
        self.locations: list[str] = []  # the files that a worker must be able to open
        self.pieces: list[Piece] = []
        self.size = 0  # bytes
        self._request = request
        with explained(self.label):
            if self.in_memory:
                self._open_frame(source.path)
            else:
                self._open_files(source.path)

    @cached_property
    def id_types(self) -> dict[str, pl.DataType]:
        """Of user and item, as the caller gave them."""
        types = {key: kind.value_type if arrays.is_list(kind) else kind for key, kind in self._id_types.items()}
        return {key: pl.Series(arrays.simplified(pa.nulls(0, kind))).dtype for key, kind in types.items()}

    def batches(self, counts: RowCounts) -> Iterator[Batch]:
        for piece in self.pieces:
            yield from piece.batches(counts)

    def frame(self, counts: RowCounts) -> pl.DataFrame:
        """The whole table, with ids as text and null for what is empty."""
        frames = [batch.frame() for batch in self.batches(counts)]
        if not frames:
            raise InputError(f"{self.label}: no row is left ({counts}). Check the export.")
        return pl.concat(frames, how="diagonal")

    def _choose(self, content: Content, label: str) -> list[str]:
        self._chosen = chosen = choose_columns(content, self._request, label)
        self.columns = {key: column.name for key, column in chosen.fields.items()}  # each field's name in the source
        self.columns |= dict.fromkeys(chosen.from_order, self.columns.get("item", ""))
        self.dated_times = chosen.dated  # or else times are plain numbers
        fields = {key: chosen.fields.get(key) for key in ("user", "item", "id")}
        self._id_types = {
            key: arrays.leaf(content.sample(column.place), column.path).type for key, column in fields.items() if column
        }
        notes = [*content.notes, *chosen.notes]
        self.notes += [f"{self.label}: {note}." for note in notes]
        return notes

    def _open_frame(self, frame: object) -> None:
        content = open_frame(frame, self._request, self.label)
        if content.is_empty():
            raise InputError(f"{self.label}: has no rows. Give it some.")
        self._choose(content, self.label)
        self.size = content.size(self._chosen.places)
        slices = content.slices(self._chosen.places)
        self.pieces = [FramePiece(self._request, self._chosen, self.label, each) for each in slices]

    def _open_files(self, location: str) -> None:
        with Opener() as opener:
            files = find_files(location, self._request, self.notes)
            for first in files:
                with explained(first.label):
                    content = formats.open_file(first, opener, self._request)
                    if content and not content.is_empty():
                        notes = self._choose(content, first.label)
                        break
            else:
                raise InputError(f"{self.label}: has no rows. Check the export.")
        self.size = sum(file.size for file in files)
        self.locations = list(dict.fromkeys(file.location for file in files))
        for group, parts in _grouped(files, first, content):
            self.pieces += [
                FilePiece(self._request, self._chosen, content.names, notes, group, Part(number, parts))
                for number in range(parts)
            ]


def _grouped(files: list[File], first: File, content: Content) -> Iterator[tuple[list[File], int]]:
    """Groups of files, and how many parts each is cut into. The first file tells how many bytes make a piece."""
    limit = content.piece_bytes // (4 if first.codec else 1)
    group: list[File] = []
    size = 0
    for file in files:
        parts = math.ceil(file.size / limit) if file.can_be_cut else 1
        parts = min(parts, content.most_parts) if file is first else parts
        is_full = size + file.size > limit or len(group) >= MOST_FILES_IN_A_PIECE
        # A packed tar archive can only be read from its start.
        if group and is_full and not (file.is_sequential and file.path == group[-1].path):
            yield group, 1
            group, size = [], 0
        if parts > 1:
            yield [file], parts
        else:
            group.append(file)
            size += file.size
    if group:
        yield group, 1
