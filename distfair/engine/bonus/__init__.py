"""Greedy lists under a bonus for providers not yet covered, for many strengths of bonus at once.

A list changes little from one strength to the next. So the strengths are sorted, only the changes are counted, and a
running sum of the changes gives each strength's tally.
"""

import numpy as np
from torch import Tensor

from distfair.compute.devices import tensor
from distfair.engine.bonus import greedy, lockstep, merge
from distfair.engine.bonus.changes import Changes
from distfair.engine.counters import SUMS, Counter
from distfair.engine.rounds import Rounds
from distfair.engine.tally import Tally
from distfair.engine.users import Users


class BonusSweep:
    def __init__(self, users: Users, cells: list[int], strengths: Tensor) -> None:
        """`strengths` [users, cells] multiply the summed P(d) of the providers that an item would add."""
        self.users = users
        self.weighted = len(users.providers.weights) > 0
        strengths = strengths if self.weighted else strengths / max(users.providers.count, 1)
        self.strengths, self.places = strengths.contiguous().sort(dim=1, stable=True)
        self.cells = tensor(np.array(cells, np.int32), users.device)[self.places]
        self.steps = users.position_weights.new_empty(len(users), len(cells), SUMS, users.items.shape[1])
        self.provider_steps = users.position_weights.new_zeros(len(users), len(cells))
        self.started = False

    def add(self, rounds: Rounds, lists: Tensor | None = None) -> None:
        """Also fills `lists` [users, cells, rounds, k], if it is given."""
        general = lockstep if self.strengths.is_cuda else greedy
        method = merge if self.users.providers.one_each and not self.weighted else general
        lists = self.cells.new_empty(0, 0, 0, 0) if lists is None else lists
        changes = Changes(self.steps, self.provider_steps, lists, self.places)
        method.count_changes(self.users, rounds, self.strengths, changes, clear=not self.started)
        self.started = True

    def write(self, tally: Tally, plain: Counter) -> None:
        """The changes are relative to `plain`, the same rounds without re-ranking."""
        tally.write_steps(self.cells, plain, self.steps, self.provider_steps)
