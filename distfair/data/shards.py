"""The users to evaluate, in a stable random order. Any span of them loads as a shard."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from distfair.compute.sparse import starts_of
from distfair.data.served import given_lists
from distfair.data.store import Arrays, Block
from distfair.data.user_rows import concatenate
from distfair.engine.inputs import Shard


@dataclass(frozen=True)
class Shards:
    blocks: list[Block]
    items: int
    attributes: dict[str, list[str]]  # the values of each, which blocks hold by their places
    ranked: bool = False  # whether the scores are minus the ranks

    @cached_property
    def starts(self) -> np.ndarray:
        return starts_of(np.array([block.users for block in self.blocks]))

    @property
    def users(self) -> int:
        return int(self.starts[-1])

    @property
    def locations(self) -> list[str] | None:
        """What a worker must reach to load them. None if they are in the driver's memory."""
        folder = self.blocks[0].folder
        return [folder.absolute] if folder else None

    def load(self, span: slice) -> Shard:
        found = self.read(span)
        history, truth = (found[name].matrix(self.items) for name in ("history", "truth"))
        rescaled = "offset" in found and (found["offset"].any() or (found["unit"] != 1).any())
        return Shard(
            found["key"],
            history,
            truth,
            found["tau"],
            scores=found["scores"].matrix(self.items) if "scores" in found else None,
            ids=found["id"].text(),
            vectors=found.get("vectors"),
            offset=found["offset"] if rescaled else None,
            unit=found["unit"] if rescaled else None,
            ranked=self.ranked,
            lists=given_lists(found["lists"]) if "lists" in found else None,
        )

    def first(self, users: int) -> Shard:
        return self.load(slice(0, users))

    def describe(self, span: slice) -> tuple[pl.DataFrame, pl.DataFrame]:
        """For each user: user, key, tau and the sizes of their history and truth; and their attributes."""
        found = self.read(span, ("key", "id", "tau", "sizes", "attributes"))
        history, truth = found["sizes"].T
        columns = {"user": found["id"].text(), "key": found["key"], "tau": found["tau"]}
        attributes = {
            name: pl.Series([*values, None], dtype=pl.String).gather(codes)
            for (name, values), codes in zip(self.attributes.items(), found["attributes"].T, strict=True)
        }
        return pl.DataFrame(columns | {"history": history, "truth": truth}), pl.DataFrame(attributes)

    def read(self, span: slice, only: Collection[str] | None = None) -> Arrays:
        start, stop, _ = span.indices(self.users)
        first = min(int(np.searchsorted(self.starts, start, "right")), len(self.blocks)) - 1
        last = max(int(np.searchsorted(self.starts, stop)), first + 1)
        parts = [
            block.read(max(start - before, 0), min(stop - before, block.users), only)
            for block, before in zip(self.blocks[first:last], self.starts[first:last].tolist(), strict=True)
        ]
        return {name: concatenate([part[name] for part in parts]) for name in parts[0]}
