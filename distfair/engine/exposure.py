"""What each item received, summed over users. The sums are integers, so shards add up exactly, in any order."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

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
    """Gives an item a row when a list first holds it, as a shard meets only part of a large catalogue."""

    def __init__(self, plan: Plan, users: int, items: int, device: torch.device) -> None:
        self.items: list[Tensor] = []  # in the order of their rows
        self.row_of_item, self.used = torch.full((items,), -1, dtype=torch.int32, device=device), 0
        self.sums = torch.empty(min(items, users * plan.k), 2, len(plan.cells), dtype=torch.int64, device=device)
        if items * len(plan.cells) <= users * plan.candidates:  # Then a row for each costs less than finding out.
            self._give_rows(torch.arange(items, device=device))

    def add(self, tally: Tally) -> None:
        items = tally.users.items
        listed, count = torch.zeros_like(items), torch.empty_like(tally.users.count)
        _mark_listed(tally.shown, listed)
        _compact(listed, count)
        if self.used < len(self.row_of_item):
            new, new_count = torch.empty_like(items), torch.zeros_like(count)
            _find_new(listed, count, items, self.row_of_item, new, new_count)
            if most := int(new_count.max()):
                found = torch.arange(most, device=items.device) < new_count[:, None]
                self._give_rows(new[:, :most][found].unique())
        places = listed, count, items, self.row_of_item, tally.cells
        _add(tally.shown, tally.attention, places, (tally.lists, tally.weight), self.sums)

    def _give_rows(self, new: Tensor) -> None:
        first, self.used = self.used, self.used + len(new)
        if self.used > len(self.sums):
            larger = self.sums.new_empty(min(len(self.row_of_item), 2 * self.used), *self.sums.shape[1:])
            larger[:first] = self.sums[:first]
            self.sums = larger
        self.sums[first : self.used] = 0
        self.row_of_item[new] = torch.arange(first, self.used, dtype=torch.int32, device=new.device)
        self.items.append(new)

    def result(self) -> Exposure:
        items, sums = torch.cat([self.row_of_item[:0], *self.items]).long(), self.sums[: self.used]
        if self.used == len(self.row_of_item):
            listed = sums[:, 0].amax(1).nonzero()[:, 0]
            items, sums = items[listed], sums.index_select(0, listed)
        return Exposure(to_host(items), to_host(sums))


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
def _compact(listed: Any, count: Any) -> None:
    """From a mark for each candidate to the marked ones' indices, without a branch that would be mispredicted."""
    for user in tasks(len(listed)):
        own, found = listed[user], np.uint64(0)
        for candidate in range(len(own)):
            mark = own[candidate]
            own[found] = candidate
            found += np.uint64(mark)
        count[user] = found


@kernel
def _find_new(listed: Any, count: Any, items: Any, row_of_item: Any, new: Any, new_count: Any) -> None:
    for user in tasks(len(listed)):
        for candidate in listed[user, : count[user]]:
            new[user, new_count[user]] = item = items[user, candidate]
            new_count[user] += row_of_item[item] < 0


@kernel
def _add(shown: Any, attention: Any, places: Any, weights: Any, sums: Any) -> None:
    listed, count, items, row_of_item, cells = places
    for user in rows(len(listed)):
        # One kind at a time, so that what is read across cells stays in the cache.
        for kind in range(2):
            means, unit = (attention[user], weights[1][user] / QUANTUM) if kind else (shown[user], weights[0][user])
            for entry in range(count[user]):
                candidate = np.uint32(listed[user, entry])
                totals = sums[np.uint32(row_of_item[np.uint32(items[user, candidate])]), kind]
                for cell in lanes(len(cells)):
                    add(totals, np.uint64(cells[cell]), np.int64(np.float64(means[cell, candidate]) * unit + 0.5))
