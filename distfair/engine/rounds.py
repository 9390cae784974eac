"""A block of rounds: noisy scores, and the forms of them that re-rankers need."""

from functools import cached_property

import torch
from torch import Tensor

from distfair.compute.arrays import descending, dot


class Rounds:
    """All tensors are [users, rounds, candidates]. Padding scores −inf, so it ranks last."""

    def __init__(self, scores: Tensor, count: Tensor, relevance: str, first: int = 0) -> None:
        self.scores, self.count, self.relevance = scores, count, relevance
        self.first = first  # how many rounds came before this block
        # The scores from best to worst; the candidate at each rank; the rank of each candidate.
        self.ranked, self.order, self.rank = descending(scores)

    def __len__(self) -> int:
        return self.scores.shape[1]

    @cached_property
    def lowest(self) -> Tensor:
        """Each round's worst real score, [users, rounds, 1]."""
        return self.ranked.gather(2, (self.count.long() - 1).clamp_(min=0)[:, None, None].expand(-1, len(self), 1))

    @cached_property
    def spread(self) -> Tensor:
        return self.ranked[..., :1] - self.lowest

    @cached_property
    def scaled(self) -> Tensor:
        """`ranked`, min-max scaled. Zero for padding, and where all scores are equal."""
        return (self.ranked - self.lowest).div_(self.spread).nan_to_num_(0, 0, 0)

    @cached_property
    def gain(self) -> Tensor:
        """`2^scaled − 1`, by rank."""
        return self.scaled.exp2().sub_(1)

    @cached_property
    def probability(self) -> Tensor:
        """The papers' P(v|u), by rank."""
        if self.relevance == "softmax":
            return self.ranked.softmax(2)
        # The best always scale to 1; saying so gives equal scores equal shares.
        mass = self.scaled.masked_fill(self.ranked == self.ranked[..., :1], 1)
        return mass.div_(dot(mass, torch.ones_like(mass[:, 0]))[..., None])

    def by_candidate(self, by_rank: Tensor) -> Tensor:
        return by_rank.gather(2, self.rank.long())
