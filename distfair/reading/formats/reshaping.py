"""Tables whose columns are not all stored as columns."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from distfair.compute.sparse import starts_of
from distfair.errors import InputError
from distfair.reading import numbers
from distfair.reading.counts import RowCounts
from distfair.reading.formats.content import WHOLE, Content, Part, Stored
from distfair.reading.request import ORDERED_ROLES, Request


class Partitioned(Content):
    """A file with the columns that its folders' names give."""

    def __init__(self, inner: Content, partition: dict[str, str | None]) -> None:
        added = {name: value for name, value in partition.items() if name not in inner.names}
        self.inner, self.names = inner, [*inner.names, *added]
        self.values = dict(enumerate(added.values(), len(inner.names)))
        self.notes, self.item_separator, self.has_own_names = inner.notes, inner.item_separator, inner.has_own_names
        self.piece_bytes, self.most_parts = inner.piece_bytes, inner.most_parts

    def nested_types(self) -> dict[int, pa.DataType]:
        return self.inner.nested_types()

    def is_empty(self) -> bool:
        return self.inner.is_empty()

    def sample(self, place: int) -> pa.Array:
        return self._repeated(place, 1) if place in self.values else self.inner.sample(place)

    def read(self, places: list[int], part: Part, counts: RowCounts) -> Iterator[Stored]:
        for stored in self.inner.read([at for at in places if at not in self.values] or [0], part, counts):
            rows = len(next(iter(stored.values())))
            yield stored | {at: self._repeated(at, rows) for at in places if at in self.values}

    def _repeated(self, place: int, rows: int) -> pa.Array:
        return pa.repeat(pa.scalar(self.values[place], pa.string()), rows)


class Matrix(Content):
    """A row for each user and a column for each item. An empty cell is no pair, and nor is a rating of 0."""

    def __init__(self, inner: Content, request: Request) -> None:
        self.inner, self.is_scores = inner, request.role in ORDERED_ROLES
        self.names = ["user", "item", request.value_field]
        self.items = pa.array(inner.names[1:])
        self.notes = inner.notes

    def is_empty(self) -> bool:
        return self.inner.is_empty()

    def sample(self, place: int) -> pa.Array:
        return [self.inner.sample(0)[:1], pa.array([["1"]]), pa.array([[0.1]])][place]

    def size(self, places: list[int]) -> int:
        return self.inner.size(list(range(len(self.inner.names))))

    def read(self, places: list[int], part: Part, counts: RowCounts) -> Iterator[Stored]:
        if part.number:
            return
        for stored in self.inner.read(list(range(len(self.inner.names))), WHOLE, counts):
            values = np.column_stack([self._numbers(stored[at], at) for at in range(1, len(stored))])
            filled = ~np.isnan(values) & ((values != 0) | self.is_scores)
            offsets = pa.array(starts_of(filled.sum(axis=1)))
            items = pa.DictionaryArray.from_arrays(filled.nonzero()[1].astype(np.int32), self.items)
            lists = (pa.LargeListArray.from_arrays(offsets, each) for each in (items, pa.array(values[filled])))
            yield dict(enumerate([stored[0], *lists]))

    def _numbers(self, cells: pa.Array, place: int) -> np.ndarray:
        where = f"the matrix's column {self.inner.names[place][:40]!r}"
        values, empty = numbers.to_floats(cells, where)
        if pa.types.is_floating(cells.type):
            return values
        if (wrong := np.isnan(values) & (True if empty is None else ~empty)).any():
            raise InputError(
                f"{where}: {cells[int(wrong.argmax())].as_py()!r:.40} is not a number. Leave the cell empty."
            )
        return values
