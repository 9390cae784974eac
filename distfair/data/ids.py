"""Ids as text, and as the numbers that arrays use."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from distfair.errors import InputError
from distfair.reading.counts import RowCounts
from distfair.reading.table import open_table

# Below this share of the smaller side, two sets of ids are taken to be of different things.
LEAST_OVERLAP = 0.05


class Vocabulary:
    """Numbers ids as they stream by; `finish` renumbers them in sorted order, so that row order leaves no trace."""

    def __init__(self) -> None:
        self.dtype = pl.Categorical(pl.Categories.random())
        self.alive = pl.Series([], dtype=self.dtype)  # Polars frees the categories with their last column.

    def add(self, ids: pl.Series) -> np.ndarray:
        return ids.cast(self.dtype).to_physical().to_numpy()

    def finish(self) -> tuple[pl.Series, np.ndarray]:
        """The sorted ids, and the new number of each old one."""
        ids = without_decimal_point(self.dtype.categories.to_series().alias("id"))
        ordered = ids.drop_nulls().unique().sort()
        return ordered, places(ids, ordered)


def without_decimal_point(ids: pl.Series) -> pl.Series:
    """A column in which every id reads like `12.0` went through floats on its way here."""
    return ids.str.replace(r"\.0+$", "") if ids.str.contains(r"^\d+\.0+$").all() else ids


def places(ids: pl.Series, among: pl.Series) -> np.ndarray:
    """Where each id stands in `among`, or −1."""
    index = pl.DataFrame({"id": among, "place": np.arange(len(among), dtype=np.int32)})
    found = ids.alias("id").to_frame().join(index, on="id", how="left", maintain_order="left")
    return found["place"].fill_null(-1).to_numpy()


def require_overlap(what: str, ours: pl.Series, our_label: str, theirs: pl.Series, their_label: str) -> None:
    shared = int((places(ours, theirs) >= 0).sum())
    if shared < max(1, LEAST_OVERLAP * min(len(ours), len(theirs))):
        examples = [", ".join(map(repr, ids.head(3))) for ids in (ours, theirs)]
        raise InputError(
            f"{our_label}: only {shared:,} of its {len(ours):,} {what} ids are in {their_label}. It has {examples[0]};"
            f" the other has {examples[1]}. Use the same ids in both, or name the right column."
        )


class Table:
    """Frames with text ids, for the modules that do not read pieces."""

    def __init__(self, source: Any, role: str, columns: Any, facts: Any, separator: str | None = None) -> None:
        self.table = open_table(source, role, columns, separator=separator)
        self.label, self.columns = self.table.label, self.table.columns
        self.account = RowCounts(role=role, source=self.label)
        facts.accounts.append(self.account)
        facts.notes += self.table.notes

    def __iter__(self) -> Iterator[pl.DataFrame]:
        yield from (batch.frame() for batch in self.table.batches(self.account))
        if not self.account.kept:
            raise InputError(f"{self.label}: no row is left ({self.account}). Check any data.min_rating.")

    def whole(self) -> pl.DataFrame:
        return self.table.frame(self.account)
