"""From the lists of some cells to their metrics, at each cut-off."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from distfair import components
from distfair.compute.kernels import kernel, tasks
from distfair.engine.inputs import Plan
from distfair.engine.lists import Lists
from distfair.engine.tally import Tally
from distfair.engine.users import Users
from distfair.errors import InputError


class Column(NamedTuple):
    name: str  # the metric's, without the cut-off
    metric: Any
    cutoff: int

    @property
    def needs_lists(self) -> bool:
        return not hasattr(self.metric, "measure")


def columns_of(plan: Plan) -> list[Column]:
    names = map(components.split_cutoff, plan.metrics)
    return [Column(name, plan.part("metrics", name), cutoff or plan.k) for name, cutoff in names]


class Measurer:
    """For one batch of users. It holds a tally for each cut-off, and sums of the metrics that need whole lists."""

    def __init__(self, users: Users, columns: list[Column], cells: Sequence[int]) -> None:
        self.users, self.columns = users, columns
        self.of_lists = {(each.name, each.cutoff): each.metric for each in columns if each.needs_lists}
        self.at = {cutoff: users.at(cutoff) for cutoff in users.plan.cutoffs}
        tallied = {users.k, *(each.cutoff for each in columns if not each.needs_lists)}
        self.tallies = {cutoff: Tally(self.at[cutoff], cells) for cutoff in tallied}
        self.tally = self.tallies[users.k]
        self.needs_ranks = any("ranks" in components.needs(column.metric) for column in columns)
        # The sum of each one's defined values, and their number.
        self.sums = {key: users.position_weights.new_zeros(len(users), len(cells), 2) for key in self.of_lists}

    def add(self, cell: int, lists: Lists) -> None:
        starts = lists.starts(len(self.users))
        for (name, cutoff), metric in self.of_lists.items():
            values = metric.measure_lists(lists.at(cutoff), self.at[cutoff])
            if getattr(values, "shape", None) != (len(lists),):
                raise InputError(f"{name}: measure_lists() returned {_form(values)}; return a tensor [lists].")
            _add_defined(values.double().contiguous(), starts, cell, self.sums[name, cutoff])

    def values(self) -> Tensor:
        """float32 [metrics, users, cells], with NaN where a metric is undefined."""
        values = self.users.scores.new_empty(len(self.columns), *self.tally.providers.shape)
        for (name, metric, cutoff), slot in zip(self.columns, values, strict=True):
            value = self._list_means(name, cutoff) if (name, cutoff) in self.sums else None
            value = self.tallies[cutoff].value(metric.measure) if value is None else value
            if getattr(value, "shape", None) != slot.shape:
                raise InputError(f"{name}: measure() returned {_form(value)}; return a tensor [users, cells].")
            slot.copy_(value)
        return values.nan_to_num_(torch.nan, torch.nan, torch.nan)

    def _list_means(self, name: str, cutoff: int) -> Tensor:
        total, count = self.sums[name, cutoff].unbind(2)
        means = total / count
        if self.users.plan.given_lists:  # A user who was served nothing is measured as one with an empty list.
            user = (self.tally.lists == 0).nonzero()[:, 0]
            if len(user):
                empty = Lists(user, self.users.items.new_full((len(user), 1), -1))
                means[user, -1] = self.of_lists[name, cutoff].measure_lists(empty, self.at[cutoff]).double()
        return means


def _form(value: Any) -> str:
    return f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__


@kernel
def _add_defined(values: Any, starts: Any, cell: int, sums: Any) -> None:
    for user in tasks(len(sums)):
        for index in range(starts[user], starts[user + 1]):
            if abs(values[index]) < np.inf:
                sums[user, cell, 0] += values[index]
                sums[user, cell, 1] += 1
