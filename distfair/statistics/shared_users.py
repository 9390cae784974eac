"""How far the means of two runs move together because they share users.

Runs keep their users in one stable random order, so the first users of each are the same sample of everyone. Only a
bounded number is read, however large the runs are.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.sparse import csc_array

from distfair.cells import Cell
from distfair.errors import InputError
from distfair.runs.run import Run
from distfair.statistics.sums import divide
from distfair.storage.digests import digest

# A run's sample has this many values of each metric, within these bounds on its users.
SAMPLE_VALUES, LEAST_USERS, MOST_USERS = 2**23, 2_000, 100_000
BLOCK_VALUES = 2**18


def verified(run: Run, name: str) -> bytes:
    """A file of the run, if it is as the run wrote it."""
    content = run.folder.read(name) if run.folder.has(name) else b""
    if digest(content) != run.record.files.get(name):
        raise InputError(f"{run.folder}: {name} is missing or damaged. Run its job again to restore it.")
    return content


class _Sample:
    def __init__(self, run: Run, size: int) -> None:
        self.run, self.shards = run, 0
        columns, cells = ["user", "class", *run.record.attributes], len(run.record.cells)
        parts, users = [pl.DataFrame(schema=dict.fromkeys(columns, pl.String))], 0
        for name in sorted(name for name in run.record.files if name.startswith("users/")):
            if users >= size:
                break
            file = pq.ParquetFile(pa.BufferReader(verified(run, name)), read_dictionary=columns)
            # A shard has each user's cells in consecutive rows.
            table = file.read(columns).take(np.arange(0, file.metadata.num_rows, cells))
            parts.append(pl.DataFrame(table.cast(pa.schema(dict.fromkeys(columns, pa.string())))))
            self.shards, users = self.shards + 1, users + len(table)
        self.labels = pl.concat(parts).head(size)

    @property
    def is_whole(self) -> bool:
        return len(self.labels) >= self.run.record.data.evaluated_users

    def values(self, metric: str, cells: Sequence[Cell]) -> np.ndarray:
        return self.run.values(metric, cells, self.shards)[: len(self.labels)]

    def members(self, segments: Sequence[str]) -> csc_array:
        """Marks [segments, users]."""
        attributes = ((f"{name}=" + pl.col(name)).alias(name) for name in self.run.record.attributes)
        names = self.labels.select(pl.lit("all").alias("user"), "class", *attributes)
        known = names.cast(pl.Enum(segments), strict=False)
        segment = known.select(pl.all().to_physical().cast(pl.Int32).fill_null(-1)).to_numpy()
        user = np.nonzero(segment >= 0)[0]
        return csc_array((np.ones(len(user)), (segment[segment >= 0], user)), (len(segments), len(self.labels)))


class Overlap(NamedTuple):
    """Each is [segments, cells]."""

    correlation: np.ndarray  # of the two runs' means: 0 if they share nobody
    users: np.ndarray  # those of the sample who have a value, and the same segment, in both runs


class SharedUsers:
    def __init__(self, base: Run, new: Run, segments: Sequence[str]) -> None:
        cells = max(len(run.record.cells) for run in (base, new))
        size = min(max(SAMPLE_VALUES // cells, LEAST_USERS), MOST_USERS)
        self.samples, self.segments = [_Sample(run, size) for run in (base, new)], segments
        before, after = (each.labels.select("user").with_row_index() for each in self.samples)
        pairs = before.join(after, on="user", maintain_order="left")
        self.rows = [pairs[name].to_numpy() for name in ("index", "index_right")]
        self.is_exact = all(each.is_whole for each in self.samples)
        if not self.is_exact and len(pairs):
            # Past the last shared user, one sample has ended, so the other's users would count as unshared.
            for each, rows in zip(self.samples, self.rows, strict=True):
                each.labels = each.labels.head(int(rows.max()) + 1)
        self.share = len(pairs) / max(len(self.samples[1].labels), 1)  # of the new run's users
        self.members = [each.members(segments) for each in self.samples]
        self.in_both = csc_array(self.members[0][:, self.rows[0]].multiply(self.members[1][:, self.rows[1]]))

    def overlap(self, metric: str, cells: Sequence[Cell]) -> Overlap:
        if not len(self.rows[0]):
            return Overlap(*np.zeros((2, len(self.segments), len(cells))))
        before, after = (each.values(metric, cells) for each in self.samples)
        n1, variance1 = _covariance(before, before, self.members[0])
        n2, variance2 = _covariance(after, after, self.members[1])
        shared, covariance = _covariance(before[self.rows[0]], after[self.rows[1]], self.in_both)
        correlation = divide(shared * covariance, np.sqrt((n1 * n2 * variance1 * variance2).clip(0)))
        if not self.is_exact:
            # A sample can miss the few users who change, so count one more who crosses half of the values' range.
            reach = (np.fmax.reduce(after) - np.fmin.reduce(after)) / 2
            correlation = (correlation - divide(2 * reach**2, shared * variance2)).clip(0)
        return Overlap(np.nan_to_num(correlation).clip(-1, 1), shared)


def _covariance(one: np.ndarray, other: np.ndarray, members: csc_array) -> tuple[np.ndarray, np.ndarray]:
    """For each segment, how many users have both values [users, cells], and the values' covariance."""
    sums, step = np.zeros((4, members.shape[0], one.shape[1])), max(256, BLOCK_VALUES // one.shape[1])
    for first in range(0, len(one), step):
        block = slice(first, first + step)
        both, marks = ~np.isnan(one[block] + other[block]), members[:, block]
        x, y = (np.where(both, values[block], np.float64(0)) for values in (one, other))
        for total, terms in zip(sums, (both, x, y, x * y), strict=True):
            total += marks @ terms
    n, x, y, products = sums
    return n, divide(products - divide(x * y, n), n - 1)
