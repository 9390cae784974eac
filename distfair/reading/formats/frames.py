"""Tables in memory: Polars, pandas and Arrow frames, and Python's dictionaries and lists."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from distfair.compute import hardware
from distfair.errors import InputError
from distfair.reading import arrays
from distfair.reading.counts import RowCounts
from distfair.reading.formats.content import PIECE_ROWS, SAMPLE_ROWS, Content, Part, Stored
from distfair.reading.formats.header import names_by_position
from distfair.reading.formats.reshaping import Matrix
from distfair.reading.names import Header
from distfair.reading.request import ORDERED_ROLES, Request

LEAST_PIECE_ROWS = 2**18


class Frame(Content):
    """A column is converted only when it is wanted, since the others may hold anything at all."""

    def __init__(self, names: Sequence[Any], columns: Sequence[Any], notes: Sequence[str] = ()) -> None:
        self.names, self.columns, self.notes = list(map(str, names)), columns, notes
        self.rows = max((len(column) for column in columns if column is not None), default=0)
        self._samples: dict[int, pa.Array] = {}

    def is_empty(self) -> bool:
        return not self.rows

    def nested_types(self) -> dict[int, pa.DataType]:
        return {at: self.sample(at).type for at, column in enumerate(self.columns) if _is_nested(column)}

    def sample(self, place: int) -> pa.Array:
        if place not in self._samples:
            column = self.columns[place]
            self._samples[place] = _to_arrow(_slice(column, 0, SAMPLE_ROWS) if self.rows > SAMPLE_ROWS else column)
        return self._samples[place]

    def size(self, places: list[int]) -> int:
        return 8 * len(places) * self.rows * self._entries_per_row(places)

    def _entries_per_row(self, places: list[int]) -> int:
        lists = (self._samples[at] for at in places if at in self._samples and arrays.is_list(self._samples[at].type))
        return max((len(each.flatten()) // len(each) + 1 for each in lists), default=1)

    def slices(self, places: list[int]) -> list[Content]:
        entries, cores = self.rows * max(self._entries_per_row(places), len(places) // 4), hardware.cores()
        # Equal pieces, as many for each core, so that none is left to work alone.
        count = min(math.ceil(entries / PIECE_ROWS / cores) * cores, entries // LEAST_PIECE_ROWS)
        step = math.ceil(self.rows / max(count, 1))
        if self.rows <= min(step, SAMPLE_ROWS):
            return [Frame(self.names, [self.sample(at) if at in places else None for at in range(len(self.names))])]
        return [
            Frame(
                self.names,
                [_slice(each, start, step) if at in places else None for at, each in enumerate(self.columns)],
            )
            for start in range(0, self.rows, step)
        ]

    def read(self, places: list[int], part: Part, counts: RowCounts) -> Iterator[Stored]:
        if not part.number:
            yield {at: _to_arrow(self.columns[at]) for at in places}


def _slice(column: Any, start: int, length: int) -> Any:
    if isinstance(column, pl.Series):
        return column.slice(start, length)
    return getattr(column, "iloc", column)[start : start + length]


def _holds_objects(column: Any) -> bool:
    return isinstance(column, list | tuple) or str(getattr(column, "dtype", "")) == "object"


def _is_nested(column: Any) -> bool:
    if isinstance(column, pl.Series):
        return column.dtype.is_nested()
    if _holds_objects(column):
        return any(isinstance(cell, Mapping) or arrays.is_collection(cell) for cell in _slice(column, 0, 20))
    kind = (
        column.type if isinstance(column, pa.Array | pa.ChunkedArray) else getattr(column.dtype, "pyarrow_dtype", None)
    )
    return kind is not None and pa.types.is_nested(kind)


def _to_arrow(column: Any) -> pa.Array:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return arrays.simplified(column)
    if isinstance(column, pl.Series):
        return arrays.from_series(column)
    if _holds_objects(column) or getattr(column, "ndim", 1) > 1:
        return arrays.from_python(list(column))
    return arrays.simplified(pa.array(column, from_pandas=True))


def open_frame(frame: Any, request: Request, label: str) -> Content:
    content = frame_of(frame, request, label)
    return Matrix(content, request) if request.settings.layout == "matrix" else content


def frame_of(frame: Any, request: Request, label: str) -> Frame:
    if isinstance(frame, pl.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, pl.DataFrame):
        return Frame(frame.columns, frame.get_columns())
    if hasattr(frame, "iloc"):
        return _from_pandas(frame, request, label)
    if isinstance(frame, Mapping):
        return _from_mapping(frame, request, label)
    if isinstance(frame, list | tuple):
        return _from_rows(frame, request, label)
    if not hasattr(frame, "__arrow_c_stream__"):
        raise InputError(f"{label}: is a {type(frame).__name__}. Give a path, or a Polars, pandas or Arrow table.")
    table = frame if isinstance(frame, pa.Table) else pa.table(frame)
    return Frame(table.column_names, table.columns)


def _from_pandas(frame: Any, request: Request, label: str) -> Frame:
    if frame.ndim == 1 and frame.index.nlevels == 1:
        return _from_pairs(frame.index.tolist(), frame.tolist(), request, label)
    frame = frame.to_frame() if frame.ndim == 1 else frame
    names, columns = list(frame.columns), [column for _, column in frame.items()]
    # Ids may be in the index. One without a name counts only where no column could stand for them.
    levels = {name: at for at, name in enumerate(frame.index.names) if name is not None and name not in names}
    is_indexed = request.role in ("embeddings", "users", "providers") or request.settings.layout == "matrix"
    may_hold_ids = not levels and is_indexed and type(frame.index).__name__ != "RangeIndex"
    if may_hold_ids and not Header(list(map(str, names)), request).matches(request.required[0]):
        levels = {request.required[0]: 0}
    return Frame([*levels, *names], [*(frame.index.get_level_values(at) for at in levels.values()), *columns])


def _from_mapping(mapping: Mapping, request: Request, label: str) -> Frame:
    keys, values = list(mapping), list(mapping.values())
    if len(keys) <= 5000 and Header(list(map(str, keys)), request).recognised() >= min(2, len(request.required)):
        if all(isinstance(each, pl.Series | pa.Array | range) or arrays.is_collection(each) for each in values):
            if len(set(map(len, values))) > 1:
                raise InputError(f"{label}: its columns differ in length. Give each a value for every row.")
            return Frame(keys, [list(each) if isinstance(each, range | set) else each for each in values])
        if all(isinstance(each, Mapping) for each in values):  # as pandas writes columns
            return Frame(keys, [[each.get(row) for row in values[0]] for each in values])
        return _from_rows([mapping], request, label)
    return _from_pairs(keys, values, request, label)


def _from_pairs(keys: list[Any], values: list[Any], request: Request, label: str) -> Frame:
    """From each user to items, from each item to providers, or from each id to its embedding."""
    role, first = request.role, next((value for value in values if value is not None), None)
    if isinstance(first, Mapping) and role in ("users", "providers"):
        rows = _from_rows([value or {} for value in values], request, label)
        return Frame([request.required[0], *rows.names], [keys, *rows.columns])
    if isinstance(first, Mapping):
        values = [value or {} for value in values]
        offsets = pa.array(np.cumsum([0, *map(len, values)]))
        entries = [item for value in values for item in value], [each for value in values for each in value.values()]
        lists = [pa.LargeListArray.from_arrays(offsets, arrays.from_python(each)) for each in entries]
        return Frame(["user", "item", request.value_field], [keys, *lists])
    if isinstance(first, set | frozenset) and role in ORDERED_ROLES:
        raise InputError(f"{label}: holds sets, which have no order. Give each user a list, best first.")
    second = {"providers": "provider", "users": "segment", "embeddings": "vector"}.get(role, "item")
    return Frame([request.required[0], second], [keys, values])


def _from_rows(rows: Sequence[Any], request: Request, label: str) -> Frame:
    rows = [row._asdict() if hasattr(row, "_asdict") else row for row in rows]
    if all(isinstance(row, Mapping) for row in rows):
        names = list(dict.fromkeys(name for row in rows for name in row))
        return Frame(names, [[row.get(name) for row in rows] for name in names])
    if not all(isinstance(row, list | tuple) and len(row) == len(rows[0]) for row in rows):
        raise InputError(f"{label}: its rows are not alike. Give each as a dictionary, or as a tuple of one length.")
    sample = [["" if cell is None else str(cell) for cell in row] for row in rows[:SAMPLE_ROWS]]
    names, notes = names_by_position(sample, request, label)
    return Frame(names, list(zip(*rows, strict=True)), notes)
