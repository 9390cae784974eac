"""Read one piece of a table, and put its rows in the order of their users' keys.

A user's key is a hash of the seed and their id. Any range of keys is then a bucket: a fair sample of users, whose rows
lie together in every piece.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import polars as pl

from distfair.compute.hashing import keys_of, mix_in_loop
from distfair.compute.kernels import cpu_loop
from distfair.data import masks
from distfair.data.store import Arrays
from distfair.data.user_rows import UserRows, concatenate, starts_of
from distfair.job import limits
from distfair.reading.counts import RowCounts
from distfair.reading.table import Batch, Ids, Piece

CHOSEN = ("interactions", "history", "truth")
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
        counts, contents = RowCounts(role=self.role), Contents(RowCounts(role=self.role))
        keys, ids, users, columns = [], [], [], []
        for batch in map(partial(self._rated_enough, counts), piece.batches(counts)):
            if len(batch):
                user, earlier = batch.ids.get("user") or batch.ids["id"], sum(map(len, keys))
                users.append(user.codes + earlier)
                ids.append(UserRows.of_text(user.values))
                keys.append(keys_of(ids[-1].text(), self.seed, "draws"))
                described, found = self._columns(batch)
                columns.append(described)
                contents = contents + found if len(columns) > 1 else found
        contents.counts = counts
        if not users:
            return None, contents

        distinct, first, place = np.unique(concatenate(keys), return_index=True, return_inverse=True)
        sizes, order = _by_user(concatenate(users), place, len(distinct))
        merged = {name: concatenate([each[name] for each in columns]) for name in columns[0]}
        rows = UserRows(starts_of(sizes), {name: _narrowed(column) for name, column in merged.items()}).reordered(order)
        contents.rows, contents.row_hashes = len(order), _hash_of(distinct, rows)
        return {"key": distinct, "id": concatenate(ids)[first], "rows": rows}, contents

    def _rated_enough(self, counts: RowCounts, batch: Batch) -> Batch:
        if self.min_rating is None or "rating" not in batch.numbers:
            return batch
        ratings = batch.numbers["rating"]
        counts.drop("with no rating", np.isnan(ratings).sum())
        counts.drop(f"rated below {self.min_rating:g}", (ratings < self.min_rating).sum())
        return batch.of_rows(ratings >= self.min_rating)

    def _columns(self, batch: Batch) -> tuple[dict[str, np.ndarray], Contents]:
        """Text becomes keys, which mean the same in every piece."""
        columns, found = dict(batch.numbers), Contents(RowCounts(role=self.role), spellings=_spellings(batch.ids))
        for name in ("item", "request") if self.role != "embeddings" else ():
            if name in batch.ids:
                columns[name] = keys_of(batch.ids[name].values, self.seed, name).take(batch.ids[name].codes)
        if "item" in columns:
            found.items = batch.ids["item"].values.alias("id")
        if "rating" in columns:
            columns["rating"] = np.nan_to_num(columns["rating"], nan=1)
        found.ranges = {
            name: (columns[name].min(), columns[name].max()) for name in ("rating", "rank", "time") if name in columns
        }
        if "score" in columns:
            found.magnitudes = masks.magnitudes(np.ascontiguousarray(columns["score"]))
        for column in () if batch.others is None else batch.others:
            columns[attribute_column(column.name)] = value_keys(column.fill_null(""))
            found.values[column.name] = _few(column.drop_nulls().unique().sort()[: limits.SEGMENTS + 1].to_list())
        return columns, found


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


def _narrowed(column: np.ndarray) -> np.ndarray:
    """As float32 where that loses nothing."""
    if column.dtype != np.float64:
        return column
    with np.errstate(over="ignore"):
        narrow = column.astype(np.float32)
    return narrow if (narrow == column).all() else column


def _hash_of(user_keys: np.ndarray, rows: UserRows) -> int:
    hashes = np.repeat(user_keys, rows.sizes)
    for _, column in sorted(rows.columns.items()):
        _mix_into(hashes, column.reshape(len(hashes), -1))
    return int(hashes.sum())


@cpu_loop
def _mix_into(hashes: np.ndarray, values: np.ndarray) -> None:
    """A number gives the same hash as float32 and as float64."""
    for part in range(values.shape[1]):
        for row in range(len(hashes)):
            hashes[row] = mix_in_loop(hashes[row] ^ np.float64(values[row, part]).view(np.uint64))


@cpu_loop
def _by_user(codes: np.ndarray, place: np.ndarray, users: int) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort: the size of each user, and the rows in their order."""
    sizes = np.zeros(users, np.int64)
    for code in codes:
        sizes[place[np.uint32(code)]] += 1
    ends, order = np.cumsum(sizes) - sizes, np.empty(len(codes), np.int64)
    for row, code in enumerate(codes):
        user = place[np.uint32(code)]
        order[ends[user]] = row
        ends[user] += 1
    return sizes, order
