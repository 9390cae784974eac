"""The columns chosen so far, and a look at the first rows for choosing the rest."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import pyarrow as pa

from distfair.errors import InputError
from distfair.reading import arrays, numbers
from distfair.reading.formats.content import SAMPLE_ROWS, Content
from distfair.reading.names import Header
from distfair.reading.request import Request


class Column(NamedTuple):
    name: str
    place: int
    path: tuple[str, ...] = ()  # to a field within it


@dataclass
class Columns:
    fields: dict[str, Column] = field(default_factory=dict)
    others: dict[str, Column] = field(default_factory=dict)  # attributes of users and items
    dimensions: list[Column] = field(default_factory=list)  # of an embedding that is no list
    separators: dict[str, str] = field(default_factory=dict)  # of fields whose cells hold several values
    from_order: list[str] = field(default_factory=list)  # fields that the order within a cell gives
    dated: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def places(self) -> list[int]:
        return sorted({column.place for column in (*self.fields.values(), *self.others.values(), *self.dimensions)})


class Choice:
    def __init__(self, content: Content, request: Request, label: str) -> None:
        self.content, self.request, self.label = content, request, label
        self.chosen = Columns()
        self.fields, self.notes = self.chosen.fields, self.chosen.notes
        self.all: list[Column] = []
        names, nested = [], content.nested_types()
        # The fields of a map or of a list of pairs have no names of their own.
        unnamed = dict.fromkeys(("id", "key", "_1"), "item") | dict.fromkeys(("value", "_2"), request.value_field)
        for at, name in enumerate(content.names):
            for path in arrays.leaf_paths(nested[at]) if at in nested else [()]:
                self.all.append(Column(".".join([name, *path]), at, path))
                if path and not pa.types.is_struct(nested[at]):
                    path = (*path[:-1], unnamed.get(path[-1], path[-1]))
                names.append(".".join([name, *path]))
        self.header = Header(names, request)

    def matches(self, wanted: str) -> list[Column]:
        """The unused columns that could be this field."""
        return [self.all[at] for at in self.header.matches(wanted) if self.all[at] not in self.fields.values()]

    def unused(self) -> list[Column]:
        return [column for column in self.all if column.name.strip() and column not in self.fields.values()]

    def stored(self, column: Column) -> pa.Array:
        return arrays.leaf(self.content.sample(column.place), column.path)

    def is_list(self, column: Column) -> bool:
        return arrays.is_list(self.stored(column).type)

    def holds_several(self, wanted: str) -> bool:
        return wanted in self.chosen.separators or (wanted in self.fields and self.is_list(self.fields[wanted]))

    def sample(self, column: Column) -> pa.Array:
        """The first cells, or the entries of their lists."""
        cells = self.stored(column)
        return arrays.decoded(arrays.simplified(cells.flatten()) if arrays.is_list(cells.type) else cells)

    def values(self, column: Column, most: int = SAMPLE_ROWS) -> list[Any]:
        """The same as Python's values, without the empty ones."""
        cells = self.sample(column)[:most]
        values = (cells.cast(pa.string()) if pa.types.is_temporal(cells.type) else cells).to_pylist()
        return [cell.strip() if isinstance(cell, str) else cell for cell in values if not numbers.is_empty(cell)]

    def numbers(self, column: Column) -> list[float]:
        """Empty unless all of the first values are numbers."""
        return numbers.numbers_in(self.values(column, 200))

    def refuse(self, problem: str, remedy: str, **columns: Any) -> NoReturn:
        raise InputError(f"{self.label}: {problem}. {remedy} {self.request.setting(columns=columns)}.")
