"""Read one piece of a table, and put its rows in the order of their users' keys.

A user's key is a hash of the seed and their id. Any range of keys is then a bucket: a fair sample of users, whose rows
lie together in every piece.
"""

from dataclasses import dataclass, field
from functools import reduce

import numpy as np
import polars as pl

from distfair.compute.hashing import keys_of, mix_in_loop
from distfair.compute.kernels import cpu_loop
from distfair.data import masks
from distfair.data.grouping import Grouping
from distfair.data.store import Arrays
from distfair.data.user_rows import UserRows, concatenate
from distfair.data.vocabulary import distinct_keys
from distfair.job import limits
from distfair.reading.counts import RowCounts
from distfair.reading.table import Batch, Ids, Piece

CHOSEN = ("interactions", "history", "truth")
HASHED_ROWS = 2**16  # at a time, which the processor's cache holds
SPELLINGS = {"field": pl.String, "id": pl.String, "spelling": pl.String}


@dataclass
class Contents:
    """What some pieces of a table hold. It adds up, and its size does not grow with their rows."""

    counts: RowCounts
    rows: int = 0
    row_hashes: int = 0  # their sum, which no order of rows changes
    items: pl.Series = field(default_factory=lambda: pl.Series("id", dtype=pl.String))
    ranges: dict[str, tuple[float, float]] = field(default_factory=dict)  # of ratings, ranks and times
    magnitudes: np.ndarray = field(default_factory=lambda: np.zeros((0, 3)))  # of scores
    values: dict[str, list[str] | None] = field(default_factory=dict)  # of each attribute; None if too many
    spellings: pl.DataFrame | None = None  # of ids that the table writes in another Unicode form

    def __add__(self, other: "Contents") -> "Contents":
        counts = self.counts.model_copy(deep=True)
        counts.add(other.counts)
        ranges, values = self.ranges | other.ranges, self.values | other.values
        for name in self.ranges.keys() & other.ranges.keys():
            ends = *self.ranges[name], *other.ranges[name]
            ranges[name] = min(ends), max(ends)
        for name in self.values.keys() & other.values.keys():
            ours, theirs = self.values[name], other.values[name]
            values[name] = None if ours is None or theirs is None else _few(sorted({*ours, *theirs}))
        spellings = [frame for frame in (self.spellings, other.spellings) if frame is not None]
        return Contents(
            counts,
            self.rows + other.rows,
            (self.row_hashes + other.row_hashes) % 2**64,
            self.items.clone().append(other.items).unique() if len(self.items) else other.items,
            ranges,
            np.concatenate([self.magnitudes, other.magnitudes]),
            values,
            pl.concat(spellings).unique() if spellings else None,
        )


def _few(values: list[str]) -> list[str] | None:
    return values if len(values) <= limits.SEGMENTS else None


@dataclass(frozen=True)
class PieceSorter:
    role: str
    seed: int
    min_rating: float | None = None

    def __call__(self, piece: Piece) -> tuple[Arrays | None, Contents]:
        """The arrays are None if the piece has no rows."""
        counts = RowCounts(role=self.role)
        batches = [kept for batch in piece.batches(counts) if len(kept := self._rated_enough(counts, batch))]
        if not batches:
            return None, Contents(counts)
        users = [batch.ids.get("user") or batch.ids["id"] for batch in batches]
        ids = concatenate([UserRows.of_text(each.values) for each in users])
        keys, first, places = distinct_keys(keys_of(ids.text(), self.seed, "draws"))
        by_batch = np.split(places, np.cumsum([len(each.values) for each in users])[:-1])
        grouping = Grouping([each.codes for each in users], by_batch, len(keys))

        columns = {name: grouping.numbers([_numbers(batch, name) for batch in batches]) for name in batches[0].numbers}
        texts = [self._texts(batch) for batch in batches]
        columns |= {name: grouping.keys([each[name] for each in texts]) for name in texts[0]}
        rows = UserRows(grouping.starts, columns)
        contents = reduce(Contents.__add__, map(self._contents, batches))
        contents.counts, contents.rows, contents.row_hashes = counts, int(rows.starts[-1]), _hash_of(keys, rows)
        return {"key": keys, "id": ids[first], "rows": rows}, contents

    def _rated_enough(self, counts: RowCounts, batch: Batch) -> Batch:
        if self.min_rating is None or "rating" not in batch.numbers:
            return batch
        ratings = batch.numbers["rating"]
        counts.drop("with no rating", np.isnan(ratings).sum())
        counts.drop(f"rated below {self.min_rating:g}", (ratings < self.min_rating).sum())
        return batch.of_rows(ratings >= self.min_rating)

    def _texts(self, batch: Batch) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """Each row's code, and each code's key. Unlike codes, keys mean the same in every piece."""
        named = () if self.role == "embeddings" else batch.ids.keys() - {"user"}
        texts = {name: (batch.ids[name].codes, keys_of(batch.ids[name].values, self.seed, name)) for name in named}
        for column in () if batch.others is None else batch.others:
            texts[attribute_column(column.name)] = (
                np.arange(len(column), dtype=np.int32),
                value_keys(column.fill_null("")),
            )
        return dict(sorted(texts.items()))

    def _contents(self, batch: Batch) -> Contents:
        found = Contents(RowCounts(role=self.role), spellings=_spellings(batch.ids))
        if "item" in batch.ids and self.role != "embeddings":
            found.items = batch.ids["item"].values.alias("id")
        for name in batch.numbers.keys() & {"rating", "rank", "time"}:
            values = _numbers(batch, name)
            found.ranges[name] = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
        if "score" in batch.numbers:
            found.magnitudes = masks.magnitudes(_numbers(batch, "score"))
        for column in () if batch.others is None else batch.others:
            found.values[column.name] = _few(column.drop_nulls().unique().sort()[: limits.SEGMENTS + 1].to_list())
        return found


def _numbers(batch: Batch, name: str) -> np.ndarray:
    """An empty rating is 1."""
    values = np.ascontiguousarray(batch.numbers[name])
    return np.where(np.isnan(values), 1, values) if name == "rating" else values


def attribute_column(name: str) -> str:
    return f"attribute {name}"


def value_keys(values: pl.Series) -> np.ndarray:
    return keys_of(values, 0, "value")


def _spellings(ids: dict[str, Ids]) -> pl.DataFrame | None:
    frames = [
        pl.DataFrame({"field": name, "id": each.values, "spelling": each.spellings}, SPELLINGS)
        for name, each in ids.items()
        if each.spellings is not None
    ]
    return pl.concat(frames).filter(pl.col("id") != pl.col("spelling")) if frames else None


def _hash_of(user_keys: np.ndarray, rows: UserRows) -> int:
    total, step = 0, max(HASHED_ROWS * len(rows) // int(rows.starts[-1]), 1)
    for first in range(0, len(rows), step):
        some = rows[first : first + step]
        hashes = np.repeat(user_keys[first : first + step], some.sizes)
        for _, column in sorted(some.columns.items()):
            for part in column.reshape(len(hashes), -1).T:
                _mix_into(hashes, np.ascontiguousarray(part))
        total += int(hashes.sum())
    return total % 2**64


@cpu_loop
def _mix_into(hashes: np.ndarray, values: np.ndarray) -> None:
    """A number gives the same hash as float32 and as float64."""
    for row in range(len(hashes)):
        hashes[row] = mix_in_loop(hashes[row] ^ np.float64(values[row]).view(np.uint64))
