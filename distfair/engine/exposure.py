"""What each item received, summed over users. The sums are integers, so shards add up exactly, in any order."""

from typing import Any, NamedTuple

import numpy as np
import torch

from distfair.compute.devices import to_host
from distfair.compute.kernels import add, cpu_kernel, kernel, lanes, rows, tasks
from distfair.engine.inputs import Plan
from distfair.engine.tally import Tally
from distfair.engine.users import QUANTUM


class Exposure(NamedTuple):
    items: np.ndarray  # those that any list held, in any order
    sums: np.ndarray  # int64 [items, 2, cells]: slots in all rounds; attention in a mean round, in QUANTUMs

    def merged(self, other: "Exposure") -> "Exposure":
        """The sum of both. It takes no sort, and one pass over each one's sums."""
        row_of_item = np.full(max(self.items.max(initial=-1), other.items.max(initial=-1)) + 1, -1)
        row_of_item[self.items] = np.arange(len(self.items))
        new = other.items[row_of_item[other.items] < 0]
        row_of_item[new] = np.arange(len(self.items), len(self.items) + len(new))
        sums = np.empty((len(self.items) + len(new), *self.sums.shape[1:]), np.int64)
        sums[: len(self.items)], sums[len(self.items) :] = self.sums, 0
        _add_rows(sums, row_of_item[other.items], np.ascontiguousarray(other.sums))
        return Exposure(np.concatenate([self.items, new]), sums)


class ExposureCounter:
    """Gives an item a row when a list first holds it, as a shard meets only part of the catalogue."""

    def __init__(self, plan: Plan, users: int, items: int, device: torch.device) -> None:
        self.items: list[torch.Tensor] = []  # in the order of their rows
        self.row_of_item, self.used = torch.full((items,), -1, dtype=torch.int32, device=device), 0
        self.sums = torch.empty(min(items, users * plan.k), 2, len(plan.cells), dtype=torch.int64, device=device)

    def add(self, tally: Tally) -> None:
        items, listed = tally.users.items, torch.zeros_like(tally.users.items)
        _mark_listed(tally.shown, listed)
        new = torch.zeros_like(items)
        _mark_new(listed, items, self.row_of_item, new)
        if new.any():
            self._give_rows(items[new > 0].unique())
        # One at a time, so that what is read across cells stays in the cache.
        places = listed, items, self.row_of_item, tally.cells
        _add(tally.shown, places, tally.lists, 0, self.sums)
        _add(tally.attention, places, tally.weight / QUANTUM, 1, self.sums)

    def _give_rows(self, new: torch.Tensor) -> None:
        first, self.used = self.used, self.used + len(new)
        if self.used > len(self.sums):
            larger = self.sums.new_empty(min(len(self.row_of_item), 2 * self.used), *self.sums.shape[1:])
            larger[:first] = self.sums[:first]
            self.sums = larger
        self.sums[first : self.used] = 0
        self.row_of_item[new] = torch.arange(first, self.used, dtype=torch.int32, device=new.device)
        self.items.append(new)

    def result(self) -> Exposure:
        items = torch.cat([self.row_of_item[:0], *self.items]).long()
        return Exposure(to_host(items), to_host(self.sums[: self.used]))


@cpu_kernel
def _add_rows(sums: Any, places: Any, others: Any) -> None:
    for row in range(len(places)):
        for kind in range(2):
            total, amounts = sums[places[row], kind], others[row, kind]
            for cell in range(len(total)):
                total[cell] += amounts[cell]


@kernel
def _mark_listed(shown: Any, listed: Any) -> None:
    for user in rows(len(shown)):
        for cell in range(shown.shape[1]):
            for candidate in lanes(shown.shape[2]):
                listed[user, candidate] |= shown[user, cell, candidate] > 0


@kernel
def _mark_new(listed: Any, items: Any, row_of_item: Any, new: Any) -> None:
    for user in tasks(len(listed)):
        for candidate in range(listed.shape[1]):
            new[user, candidate] = listed[user, candidate] & (row_of_item[np.uint32(items[user, candidate])] < 0)


@kernel
def _add(means: Any, places: Any, unit: Any, kind: int, sums: Any) -> None:
    listed, items, row_of_item, cells = places
    for user in rows(len(listed)):
        for candidate in range(listed.shape[1]):
            if listed[user, candidate]:
                totals = sums[row_of_item[items[user, candidate]], kind]
                for cell in lanes(len(cells)):
                    amount = np.int64(np.float64(means[user, cell, candidate]) * unit[user] + 0.5)
                    add(totals, np.uint64(cells[cell]), amount)
