"""What is known of a batch of users before any noise. Re-rankers and metrics read it."""

import copy
from collections.abc import Callable
from functools import lru_cache, wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import tensor
from distfair.compute.kernels import kernel, lanes, rows
from distfair.engine import truth
from distfair.engine.candidates import Candidates
from distfair.engine.inputs import Catalogue, Plan, Shard
from distfair.engine.items import Items
from distfair.engine.rounds import Rounds

# Position weights are whole multiples of this, so float64 sums of them are exact and their order cannot matter.
QUANTUM = 2.0**-32


@lru_cache(64)
def position_weights(k: int, patience: float) -> np.ndarray:
    """[3, k + 1]: what each position adds to times shown, discount and attention. Position k is off the list."""
    attention = patience ** np.arange(k, dtype=np.float64)
    weights = np.stack([np.ones(k), 1 / np.log2(np.arange(k) + 2), attention / attention.sum()])
    return np.pad(np.round(weights / QUANTUM) * QUANTUM, ((0, 0), (0, 1)))


def _once[Value](compute: Callable[["Users"], Value]) -> Any:
    """A property that is computed once for all cut-offs."""

    @wraps(compute)
    def read(users: "Users") -> Value:
        if compute not in users.cache:
            users.cache[compute] = compute(users)
        return users.cache[compute]

    return property(read)


class Users:
    """Tensors are [users] or [users, candidates]. Candidates are in the catalogue's order, padded at the end."""

    def __init__(
        self, shard: Shard, candidates: Candidates, plan: Plan, catalogue: Items, gaps: bool = False, usual: Any = None
    ) -> None:
        """With `gaps`, the scores are ranks that skip places. `usual` is these users before a re-ranker reached out."""
        self.shard, self.candidates, self.plan, self.catalogue = shard, candidates, plan, catalogue
        self.items, self.scores, self.count = candidates.items, candidates.scores, candidates.count
        self.device, self.providers, self.gaps, self._usual = self.scores.device, catalogue.providers, gaps, usual
        self.cache: dict[Any, Any] = {}
        # A true score is offset + unit · score. Both are None where it is the score itself.
        self.offset = None if shard.offset is None else tensor(shard.offset, self.device)
        self.unit = None if shard.unit is None else tensor(shard.unit, self.device)
        self.noiseless = Rounds(self.scores[:, None], self.count, plan.relevance, unit=self.unit)
        self._cut(plan.k)

    def _cut(self, k: int) -> None:
        self.k, self.position_weights = k, tensor(position_weights(k, self.plan.patience), self.device)
        # Of each of the user's lists.
        self.length = (self.places < k).sum(1, dtype=torch.int32) if self.gaps else self.count.clamp(max=k)
        self.discount, self.attention = self.position_weights[1:, :-1]  # of positions 1 to k
        # Makes attention sum to 1 over a list that is shorter than k.
        self.attention_scale = 1 / self.attention.cumsum(0)[(self.length - 1).clamp_(min=0)]

    def __len__(self) -> int:
        return len(self.shard)

    def at(self, cutoff: int) -> "Users":
        """The same users, with lists that end at the cut-off."""
        if cutoff == self.k:
            return self
        shorter = copy.copy(self)
        shorter._cut(cutoff)
        return shorter

    def of_items(self, compute: Callable[[Catalogue], np.ndarray]) -> Tensor:
        """float32 [users, candidates], from a function that gives a value for each item of the catalogue."""
        if compute not in self.cache:
            self.cache[compute] = torch.empty_like(self.scores)
            _look_up(self.catalogue.derived(compute), self.items, self.cache[compute])
        return self.cache[compute]

    def in_true_units(self, scores: Tensor) -> Tensor:
        """float64, from stored scores whose first axis is the users."""
        shape, scores = (-1, *[1] * (scores.ndim - 1)), scores.double()
        scores = scores if self.unit is None else scores * self.unit.view(shape)
        return scores if self.offset is None else scores + self.offset.view(shape)

    @property
    def usual(self) -> "Users":
        """Without the items that a re-ranker reached beyond the candidates. Those come after these."""
        return self if self._usual is None else self._usual

    @property
    def true_scores(self) -> Tensor:
        return self.in_true_units(self.scores)

    @_once
    def places(self) -> Tensor:
        """Where the scores are ranks: the position, from 0, that each list's next pick takes. k is off the list."""
        ranks = -self.noiseless.ranked[:, 0, : self.plan.k]
        order = torch.arange(ranks.shape[1], device=self.device)
        skipped = (ranks.clamp(1, self.plan.k + 1).long() - 1 - order).clamp_(min=0).cummax(1).values
        return (order + skipped).clamp_(max=self.plan.k)

    @_once
    def valid(self) -> Tensor:
        return self.scores > -torch.inf

    @_once
    def relevance(self) -> Tensor:
        return self._of_usual(self.usual.noiseless.probability)

    @_once
    def gain(self) -> Tensor:
        return self._of_usual(self.usual.noiseless.gain)

    def _of_usual(self, by_rank: Tensor) -> Tensor:
        values = self.usual.noiseless.by_candidate(by_rank)[:, 0]
        reached = self.items.shape[1] - values.shape[1]
        return torch.nn.functional.pad(values, (0, reached)) if reached else values

    @_once
    def hit(self) -> Tensor:
        """1 for candidates in the truth, else 0."""
        return truth.of_candidates(self.candidates, self.shard.truth, np.ones_like(self.shard.truth.values))

    @_once
    def truth_gains(self) -> np.ndarray:
        """The gain of each row of the truth, as a share of its user's largest."""
        return truth.gains(self.shard.truth, self.plan.gain)

    @_once
    def truth_gain(self) -> Tensor:
        """The same for each candidate, and 0 outside the truth."""
        if self.plan.gain == "binary":
            return self.hit
        return truth.of_candidates(self.candidates, self.shard.truth, self.truth_gains)

    @_once
    def truth_size(self) -> Tensor:
        return tensor(self.shard.truth.sizes, self.device)

    @_once
    def unseen(self) -> Tensor:
        """How many items of the catalogue are not in the history."""
        return tensor(self.shard.history.width - self.shard.history.sizes, self.device)

    @_once
    def provider_masks(self) -> Tensor | None:
        return self.providers.local_masks(self.items)

    @_once
    def tau(self) -> Tensor:
        return tensor(self.shard.tau, self.device)

    @_once
    def keys(self) -> Tensor:
        return tensor(self.shard.keys, self.device)


@kernel
def _look_up(values: Any, items: Any, result: Any) -> None:
    for user in rows(len(items)):
        for candidate in lanes(items.shape[1]):
            result[user, candidate] = values[np.uint32(items[user, candidate])]
