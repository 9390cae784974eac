"""What is known of a batch of users before any noise. Re-rankers and metrics read it."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from distfair.compute.arrays import tensor
from distfair.engine.candidates import Candidates, membership
from distfair.engine.inputs import Plan, Shard
from distfair.engine.providers import Providers
from distfair.engine.rounds import Rounds

# Worths are whole multiples of this, so float64 sums of them are exact and their order cannot matter.
QUANTUM = 2.0**-32


def position_weights(k: int, patience: float) -> np.ndarray:
    """[3, k + 1]: what each position adds to times shown, discount and attention. Position k is off the list."""
    attention = patience ** np.arange(k, dtype=np.float64)
    worths = np.stack([np.ones(k), 1 / np.log2(np.arange(k) + 2), attention / attention.sum()])
    return np.pad(np.round(worths / QUANTUM) * QUANTUM, ((0, 0), (0, 1)))


class Users:
    """Tensors are [users] or [users, candidates]. Candidates are in the model's column order, padded at the end."""

    def __init__(self, shard: Shard, candidates: Candidates, plan: Plan, providers: Providers, worths: Tensor) -> None:
        self.shard, self.candidates, self.plan, self.providers, self.worths = shard, candidates, plan, providers, worths
        self.items, self.scores, self.count = candidates.items, candidates.scores, candidates.count
        self.device, self.k = self.scores.device, plan.k
        self.length = self.count.clamp(max=plan.k)  # of each of the user's lists
        self.valid = self.scores > -torch.inf
        self.noiseless = Rounds(self.scores[:, None], self.count, plan.relevance)

    def __len__(self) -> int:
        return len(self.shard)

    @property
    def discount(self) -> Tensor:
        """Of positions 1 to k."""
        return self.worths[1, :-1]

    @property
    def attention(self) -> Tensor:
        """Of positions 1 to k."""
        return self.worths[2, :-1]

    @cached_property
    def attention_scale(self) -> Tensor:
        """Makes attention sum to 1 over a list that is shorter than k."""
        return 1 / self.attention.cumsum(0)[(self.length - 1).clamp_(min=0)]

    @cached_property
    def relevance(self) -> Tensor:
        return self.noiseless.by_candidate(self.noiseless.probability)[:, 0]

    @cached_property
    def gain(self) -> Tensor:
        return self.noiseless.by_candidate(self.noiseless.gain)[:, 0]

    @cached_property
    def hit(self) -> Tensor:
        """1 for candidates in the truth, else 0."""
        return membership(self.candidates, self.shard.truth)

    @cached_property
    def truth_size(self) -> Tensor:
        return tensor(self.shard.truth.sizes, self.device)

    @cached_property
    def unseen(self) -> Tensor:
        """How many items of the catalogue are not in the history."""
        return tensor(self.shard.history.width - self.shard.history.sizes, self.device)

    @cached_property
    def tau(self) -> Tensor:
        return tensor(self.shard.tau, self.device)

    @cached_property
    def keys(self) -> Tensor:
        return tensor(self.shard.keys, self.device)
