"""What each item received, summed over users. The sums are integers, so shards add up exactly, in any order."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from distfair.compute.arrays import split, to_host
from distfair.compute.kernels import add, kernel, lanes, rows
from distfair.engine.inputs import Plan
from distfair.engine.tally import Tally
from distfair.engine.users import QUANTUM


class Exposure(NamedTuple):
    items: np.ndarray  # those that any list held
    sums: np.ndarray  # int64 [items, 2, cells]: slots in all rounds; attention in a mean round, in QUANTUMs


class ExposureCounter:
    """Gives an item a row when a list first holds it, as a shard meets only part of the catalogue."""

    def __init__(self, plan: Plan, users: int, items: int, device: torch.device) -> None:
        self.rounds, self.used = plan.rounds, 0
        self.row_of_item = torch.full((items,), -1, device=device)
        self.sums = self.row_of_item.new_empty(min(items, users * plan.candidates), 2, len(plan.cells))

    def add(self, tally: Tally) -> None:
        items, listed = tally.users.items.long(), tally.shown.amax(1) > 0
        new = items[listed & (self.row_of_item[items] < 0)].unique()
        self.row_of_item[new] = torch.arange(self.used, self.used + len(new), device=new.device)
        self.sums[self.used : self.used + len(new)] = 0
        self.used += len(new)
        row_of = self.row_of_item[items].where(listed, -1)
        # One at a time, so that what is read across cells stays in the cache.
        _add(row_of, tally.shown, float(self.rounds), 0, self.sums)
        _add(row_of, tally.attention, 1 / QUANTUM, 1, self.sums)

    def result(self) -> Exposure:
        items: Tensor = self.row_of_item.argsort()[len(self.row_of_item) - self.used :]
        return Exposure(to_host(items), to_host(self.sums[: self.used]))


@kernel
def _add(row_of: Any, means: Any, unit: float, kind: int, sums: Any) -> None:
    for task in rows(row_of.size):
        user, candidate = split(task, row_of.shape[1])
        if row_of[user, candidate] >= 0:
            totals = sums[row_of[user, candidate], kind]
            for cell in lanes(len(totals)):
                add(totals, cell, np.int64(np.float64(means[user, cell, candidate]) * unit + 0.5))
