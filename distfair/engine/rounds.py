"""A block of rounds: noisy scores, and the forms of them that re-rankers need."""

import math
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.compute.kernels import fusing_helper, kernel, lanes, rows, split
from distfair.compute.sorting import descending
from distfair.compute.sums import dot


class Rounds:
    """All tensors are [users, rounds, candidates]. Padding scores −inf, so it ranks last."""

    def __init__(
        self,
        scores: Tensor,
        count: Tensor,
        relevance: str,
        first: int = 0,
        unit: Tensor | None = None,
        noise: str = "none",
        scale: float | None = None,
    ) -> None:
        self.scores, self.count, self.relevance = scores, count, relevance
        self.first = first  # how many rounds came before this block
        self.unit = unit  # [users]: the true size of a difference of 1 between scores, if it is not 1
        self.noise, self.scale = noise, scale
        self.cache: dict[Any, Any] = {}  # for what a re-ranker's strengths share
        # The scores from best to worst; the candidate at each rank; the rank of each candidate.
        self.ranked, self.order, self.rank = descending(scores)

    def __len__(self) -> int:
        return self.scores.shape[1]

    @cached_property
    def scaled(self) -> Tensor:
        """`ranked`, min-max scaled. Zero for padding, and where all scores are equal."""
        scaled = torch.empty_like(self.ranked)
        _scale(self.ranked, self.count, scaled)
        return scaled

    @cached_property
    def gain(self) -> Tensor:
        """`2^scaled − 1`, by rank."""
        gain = torch.empty_like(self.scaled)
        _gain(self.scaled.view(-1), gain.view(-1))
        return gain

    @cached_property
    def probability(self) -> Tensor:
        """The papers' P(v|u), by rank."""
        if self.relevance == "softmax" and self.unit is None:
            return self.ranked.softmax(2)
        if self.relevance == "softmax" and self.unit is not None:
            return ((self.ranked.double() - self.ranked[..., :1]) * self.unit[:, None, None]).float().softmax(2)
        shares = torch.empty_like(self.scaled)
        _divide(self.scaled, dot(self.scaled, torch.ones_like(self.scaled[:, 0])), self.count, shares)
        return shares

    def by_candidate(self, by_rank: Tensor) -> Tensor:
        result = torch.empty_like(self.rank, dtype=by_rank.dtype)
        _gather(by_rank.contiguous(), self.rank, result)
        return result


class EqualRounds(Rounds):
    """One round, repeated. Nothing is sorted again, and only what a re-ranker reads is copied."""

    def __init__(self, one: Rounds, block: range) -> None:
        self.one, self.first, self.length, self.cache = one, block.start, len(block), {}

    def __len__(self) -> int:
        return self.length

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.one, name)
        if name in ("scores", "ranked", "order", "rank"):
            value = vars(self)[name] = value.repeat(1, self.length, 1)
        return value


@kernel
def _scale(ranked: Any, count: Any, scaled: Any) -> None:
    half = np.float32(0.5)  # The difference of two halves cannot overflow.
    for row in rows(ranked.shape[0] * ranked.shape[1]):
        user, turn = split(row, ranked.shape[1])
        scores, result = ranked[user, turn], scaled[user, turn]
        lowest = half * scores[max(count[user] - 1, 0)]
        spread = half * scores[0] - lowest
        for rank in lanes(len(scores)):
            value = (half * scores[rank] - lowest) / spread
            result[rank] = value if value > 0 else np.float32(0)


# The series of 2^x around ½. Unlike torch's exp2, it gives a value the same bits at any place in a batch.
_SERIES = tuple(math.sqrt(2) * math.log(2) ** power / math.factorial(power) for power in range(9, -1, -1))


@fusing_helper
def _exp2(x: float) -> float:
    x, c = x - 0.5, _SERIES
    high = (((c[0] * x + c[1]) * x + c[2]) * x + c[3]) * x + c[4]
    return ((((high * x + c[5]) * x + c[6]) * x + c[7]) * x + c[8]) * x + c[9]


@kernel
def _gain(scaled: Any, gain: Any) -> None:
    for row in rows((len(scaled) + 1023) // 1024):
        block, result = scaled[row * 1024 : row * 1024 + 1024], gain[row * 1024 : row * 1024 + 1024]
        for place in lanes(len(block)):
            result[place] = np.float32(_exp2(np.float64(block[place]))) - np.float32(1)


@kernel
def _divide(scaled: Any, totals: Any, count: Any, shares: Any) -> None:
    for row in rows(scaled.shape[0] * scaled.shape[1]):
        user, turn = split(row, scaled.shape[1])
        total, values, result = totals[user, turn], scaled[user, turn], shares[user, turn]
        if total > 0:
            for rank in lanes(len(values)):
                result[rank] = values[rank] / total
        else:  # Equal scores get equal shares.
            for rank in lanes(len(values)):
                result[rank] = np.float32(1) / np.float32(count[user]) if rank < count[user] else np.float32(0)


@kernel
def _gather(by_rank: Any, rank: Any, result: Any) -> None:
    for row in rows(rank.shape[0] * rank.shape[1]):
        user, turn = split(row, rank.shape[1])
        for candidate in lanes(rank.shape[2]):
            result[user, turn, candidate] = by_rank[user, turn, np.uint32(rank[user, turn, candidate])]
