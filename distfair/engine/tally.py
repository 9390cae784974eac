"""What each candidate received in a mean round. Most metrics need only this, so lists are not kept."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import tensor
from distfair.compute.kernels import kernel, lanes, rows
from distfair.compute.sums import dot
from distfair.engine.counters import SUMS, Counter, ListCounter, RankCounter
from distfair.engine.users import Users


class Tally:
    """Means over rounds, for some of the plan's cells. Metrics always find the unchanged lists in cell 0.

    shown, discount, attention: [users, cells, candidates], what each candidate received in a list
    providers: [users, cells], distinct providers in a list
    """

    def __init__(self, users: Users, cells: Sequence[int]) -> None:
        self.users, self.plan_cells = users, cells
        self.means = users.scores.new_empty(SUMS, len(users), len(cells), users.items.shape[1])
        self.shown, self.discount, self.attention = self.means
        self.providers = users.scores.new_empty(len(users), len(cells))
        self._uneven: dict[int, ListCounter] = {}
        self._ranks: dict[int, RankCounter] = {}
        self._values: dict[Any, Tensor] = {}

    def write(self, cell: int, counter: Counter | ListCounter | RankCounter) -> None:
        if isinstance(counter, RankCounter):
            self._ranks[cell] = counter
        elif isinstance(counter, ListCounter):
            self._uneven[cell] = counter
            lists, filled_lists = counter.lists.clamp(min=1), counter.filled_lists.clamp(min=1)
            for kind, number in enumerate([lists, lists, filled_lists]):
                self.means[kind, :, cell] = counter.sums[:, kind] / number[:, None]
            self.providers[:, cell] = counter.providers / lists
        else:
            sums = counter.sums, counter.providers
            _write(self.means, self.providers, cell, sums, self.users.attention_scale, counter.rounds)

    def write_steps(self, cells: Tensor, start: Counter, steps: Tensor, provider_steps: Tensor) -> None:
        """Each of `cells` [users, n] gets the steps up to its own. Providers count from 0, the rest from `start`."""
        changes, scale = (steps, provider_steps), self.users.attention_scale
        _write_steps(cells, start.sums.clone(), changes, scale, start.rounds, self.means, self.providers)

    def value(self, measure: Callable[["Tally", Users], Tensor]) -> Tensor:
        """`measure(tally, users)`, computed once however many metrics build on it. Do not change the result."""
        if measure not in self._values:
            self._values[measure] = measure(self, self.users)
        return self._values[measure]

    @cached_property
    def has_list(self) -> Tensor:
        """[users, cells]: whether any of the user's lists holds an item."""
        has_list = (self.users.length > 0)[:, None].repeat(1, len(self.plan_cells))
        for cell, counter in self._uneven.items():
            has_list[:, cell] = counter.filled_lists > 0
        return has_list

    def mean_of(self, values: Tensor) -> Tensor:
        """[users, cells]: a list's mean of `values` [users, candidates], in a mean round. NaN without a list."""
        means = dot(self.shown, values) / self.users.length[:, None]
        for cell, counter in self._uneven.items():
            shares = counter.sums[:, SUMS:] / counter.filled_lists[:, None, None]
            means[:, cell] = dot(shares.float(), values)[:, 0]
        return means

    @cached_property
    def rank_means(self) -> Tensor:
        """[2, users, cells without re-ranking, candidates]: the mean of each of a RankCounter's sums."""
        means = self.means.new_empty(2, len(self.users), len(self._ranks), self.means.shape[3])
        for place, counter in enumerate(self._ranks[cell] for cell in sorted(self._ranks)):
            mean = counter.sums if counter.rounds == 1 else counter.sums / counter.rounds
            means[:, :, place] = mean.transpose(0, 1)
        return means

    def where_not_reranked(self, values: Tensor) -> Tensor:
        """Spread [users, cells without re-ranking] over all cells; the others are undefined."""
        if len(self._ranks) == len(self.plan_cells):
            return values
        spread = torch.full_like(self.providers, torch.nan)
        spread[:, tensor(np.array(sorted(self._ranks)), values.device)] = values.float()
        return spread

    @cached_property
    def cells(self) -> Tensor:
        """The plan's index of each cell."""
        return tensor(np.array(self.plan_cells, np.int64), self.users.device)

    @property
    def lists(self) -> Tensor:
        """[users]: how many lists each has in a cell."""
        if self.users.plan.given_lists:
            return self._uneven[len(self.plan_cells) - 1].lists
        return self.users.position_weights.new_full((len(self.users),), self.users.plan.rounds)

    @property
    def weight(self) -> Tensor:
        """[users]: exposure is attention times this. It is 1 for drawn lists; in a log, every list counts."""
        if self.users.plan.given_lists:
            return self._uneven[len(self.plan_cells) - 1].filled_lists
        return (self.users.length > 0).double()

    def without_first(self) -> "Tally":
        """For sums over users, where the unchanged lists are here only to be compared with."""
        rest = copy.copy(self)
        rest.plan_cells, rest.means = self.plan_cells[1:], self.means[:, :, 1:].contiguous()
        rest.shown, rest.discount, rest.attention = rest.means
        rest.providers, rest._ranks, rest._values = self.providers[:, 1:].contiguous(), {}, {}
        rest._uneven = {cell - 1: counter for cell, counter in self._uneven.items() if cell}
        for name in ("has_list", "rank_means", "cells"):
            vars(rest).pop(name, None)
        return rest


@kernel
def _write(means: Any, providers: Any, cell: int, counter: Any, scale: Any, rounds: int) -> None:
    sums, provider_sums = counter
    for user in rows(len(sums)):
        providers[user, cell] = provider_sums[user] / rounds
        for kind in range(SUMS):
            factor = (scale[user] if kind == SUMS - 1 else 1.0) / rounds
            total, mean = sums[user, kind], means[kind, user, cell]
            for candidate in lanes(len(total)):
                mean[candidate] = total[candidate] * factor


@kernel
def _write_steps(cells: Any, sums: Any, changes: Any, scale: Any, rounds: int, means: Any, providers: Any) -> None:
    steps, provider_steps = changes
    for user in rows(len(cells)):
        distinct = 0.0
        for step in range(cells.shape[1]):
            cell = cells[user, step]
            distinct += provider_steps[user, step]
            providers[user, cell] = distinct / rounds
            for kind in range(SUMS):
                factor = (scale[user] if kind == SUMS - 1 else 1.0) / rounds
                running, this, mean = sums[user, kind], steps[user, step, kind], means[kind, user, cell]
                for candidate in lanes(len(running)):
                    running[candidate] += this[candidate]
                    mean[candidate] = running[candidate] * factor
