"""A bucket: the users of a range of keys, with their rows from every table."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from distfair.data.prepared import PreparedTable
from distfair.data.store import ALL_KEYS, Block
from distfair.data.user_rows import UserRows, concatenate, merge
from distfair.data.vocabulary import distinct_keys
from distfair.data.workspace import Workspace
from distfair.execution.stage import Stage, WorkerContext

# Values of all columns. A small bucket stays in the processor's cache, but with many pieces it would take many reads.
BUCKET_VALUES, LEAST_BUCKET_VALUES, LEAST_READ_VALUES = 2**22, 2**20, 2**15
SECONDS_PER_VALUE = 2e-8


@dataclass(frozen=True)
class Bucket:
    """Users are told apart by their 64-bit keys. Even among a billion, two are unlikely to share one."""

    number: int
    keys: np.ndarray  # ascending
    id_bytes: UserRows
    tables: dict[str, UserRows]  # each has every user, most often in the order of the input's rows

    @cached_property
    def ids(self) -> pa.LargeStringArray:
        return self.id_bytes.text()

    def __len__(self) -> int:
        return len(self.keys)


def read_bucket(number: int, keys: range, tables: Mapping[str, Sequence[Block]]) -> Bucket:
    parts = {name: [block.read_keys(keys) for block in blocks] for name, blocks in tables.items()}
    every = [part for found in parts.values() for part in found]
    distinct, first, place = distinct_keys(concatenate([part["key"] for part in every]))
    places = iter(np.split(place, np.cumsum([len(part["key"]) for part in every])))
    merged = {
        name: merge([(next(places), part["rows"]) for part in found], len(distinct)) for name, found in parts.items()
    }
    return Bucket(number, distinct, concatenate([part["id"] for part in every])[first], merged)


class BucketStage[Result](Stage[int, Result]):
    """A pass over all users. Subclasses define `compute` and `combine`."""

    def __init__(self, tables: Mapping[str, PreparedTable], workspace: Workspace) -> None:
        self.blocks = {name: table.blocks for name, table in tables.items()}
        self.location = workspace.tables and workspace.tables.absolute
        layouts = (layout for blocks in self.blocks.values() for block in blocks for layout in block.layouts.items())
        self.values = sum(math.prod(layout.shape) for label, layout in layouts if label.startswith("rows."))
        # No result depends on how many buckets there are.
        reads = sum(map(len, self.blocks.values())) * bool(self.location)
        self.buckets = max(
            -(-self.values // min(max(reads * LEAST_READ_VALUES, LEAST_BUCKET_VALUES), BUCKET_VALUES)), 1
        )

    def reads(self) -> list[str] | None:
        return [self.location] if self.location else None

    def load(self, task: int) -> Bucket:
        keys = range(ALL_KEYS * task // self.buckets, ALL_KEYS * (task + 1) // self.buckets)
        return read_bucket(task, keys, self.blocks)

    def start(self, worker: WorkerContext) -> Callable[[Bucket], Any]:
        return self.compute

    def compute(self, bucket: Bucket) -> Any:
        raise NotImplementedError

    def describe(self, task: int) -> str:
        return f"bucket {task} of {self.buckets}"

    def total(self, workspace: Workspace) -> Result:
        assert self.combine
        return reduce(self.combine, workspace.map(self, range(self.buckets), SECONDS_PER_VALUE * self.values))
