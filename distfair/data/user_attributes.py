"""Users' attributes, whose values become segments."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl

from distfair.data.candidate_scores import Offender
from distfair.data.pieces import attribute_column, value_keys
from distfair.data.prepared import PreparedTable
from distfair.data.splitting import Dropped
from distfair.data.user_rows import UserRows
from distfair.data.vocabulary import KeyIndex
from distfair.errors import InputError
from distfair.job import limits
from distfair.reading.names import plain

MOST_VALUES_UNASKED = 50


def named_columns(wanted: list[str], available: list[str], label: str, what: str) -> dict[str, str]:
    """Each wanted name, in any spelling, to its column."""
    by_plain = {plain(name): name for name in available}
    for name in wanted:
        if plain(name) not in by_plain:
            raise InputError(f"{label}: has no column {name!r}. Choose {what} from {', '.join(available) or 'others'}.")
    return {name: by_plain[plain(name)] for name in wanted}


@dataclass(frozen=True)
class AttributeReader:
    label: str
    columns: dict[str, str]  # of each attribute, in the table
    values: dict[str, list[str]]

    @classmethod
    def of(cls, table: PreparedTable, segments: list[str] | None, reserved: Collection[str]) -> "AttributeReader":
        found = table.contents.values
        few = [name for name, values in found.items() if values and len(values) <= MOST_VALUES_UNASKED]
        columns = named_columns(segments or few, list(found), table.label, "segments")
        if not columns:
            raise InputError(f"{table.label}: has no column with few values. Choose some as its `segments`.")
        columns = {f"user_{name}" if name in reserved else name: column for name, column in columns.items()}
        values = {name: found[column] or [] for name, column in columns.items()}
        if (
            any(found[column] is None for column in columns.values())
            or sum(map(len, values.values())) > limits.SEGMENTS
        ):
            problem = f"gives more segments than the limit of {limits.SEGMENTS:,}"
            raise InputError(f"{table.label}: {problem}. Choose columns with fewer values as its `segments`.")
        return cls(table.label, columns, values)

    def __call__(self, rows: UserRows, dropped: Dropped) -> np.ndarray:
        """[users, attributes]: the place of each user's value. One past the last is none."""
        has_row, firsts = rows.sizes > 0, np.repeat(rows.starts[:-1], rows.sizes)
        codes = np.empty((len(rows), len(self.columns)), np.int16)
        for at, (name, column) in enumerate(self.columns.items()):
            keys, values = rows.columns[attribute_column(column)], self.values[name]
            if (differing := keys != keys[firsts]).any():
                raise Offender(
                    f"{self.label}: user {{user}} has rows that differ. Keep one for each user.", rows, differing
                )
            places = KeyIndex.of(value_keys(pl.Series(values, dtype=pl.String))).find(keys[rows.starts[:-1][has_row]])
            codes[:, at] = len(values)
            codes[has_row, at] = np.where(places < 0, len(values), places)
        dropped["users", "repeating a row"] += int(rows.starts[-1] - has_row.sum())
        return codes

    def counts(self, codes: np.ndarray) -> dict[tuple[str, str], int]:
        return {
            (name, value): count
            for (name, values), column in zip(self.values.items(), codes.T, strict=True)
            for value, count in zip(values, np.bincount(column).tolist(), strict=False)
            if count
        }
