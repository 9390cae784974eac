"""Greedy lists under a bonus for providers not yet covered, for many strengths of bonus at once.

A list changes little from one strength to the next. So the strengths are sorted, only the changes are counted, and a
running sum of the changes gives each strength's tally.
"""

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import tensor
from distfair.engine.bonus import greedy, merge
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
        self.given_strengths = strengths
        self.strengths, order = strengths.contiguous().sort(dim=1, stable=True)
        self.cells = tensor(np.array(cells, np.int32), users.device)[order]
        self.steps = users.position_weights.new_zeros(len(users), len(cells), SUMS, users.items.shape[1])
        self.provider_steps = users.position_weights.new_zeros(len(users), len(cells))

    def add(self, rounds: Rounds, lists: Tensor | None = None) -> None:
        """Also fills `lists` [users, cells, rounds, k], if it is given."""
        method = merge if self.users.providers.one_each and not self.weighted else greedy
        method.count_changes(self.users, rounds, self.strengths, self.steps, self.provider_steps)
        if lists is not None:
            unused = torch.zeros_like(self.steps[:, :1]), torch.zeros_like(self.provider_steps[:, :1])
            for cell, strength in enumerate(self.given_strengths.unbind(1)):
                lists[:, cell] = greedy.count_changes(self.users, rounds, strength[:, None].contiguous(), *unused)

    def write(self, tally: Tally, plain: Counter) -> None:
        """The changes are relative to `plain`, the same rounds without re-ranking."""
        tally.write_steps(self.cells, plain, self.steps, self.provider_steps)
