"""The seam between lists and metrics: what each candidate received, summed over rounds. Lists are never kept."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.core.kernels import kernel, lanes, rows
from distfair.core.rounds import Rounds
from distfair.core.users import Users

SUMS = 3  # times shown, discount received, attention received


class Counter:
    """Running sums for one cell."""

    def __init__(self, users: Users) -> None:
        self.users, self.rounds = users, 0
        self.sums = users.worths.new_zeros(len(users), SUMS, users.items.shape[1])
        self.providers = users.worths.new_zeros(len(users))

    def add(self, lists: Tensor, positions: Tensor | None = None) -> None:
        """`lists` holds candidates [users, rounds, ≥ k]. `positions` is its inverse, if that is at hand."""
        users = self.users
        if positions is None:
            positions = lists.new_full((*lists.shape[:2], users.items.shape[1]), users.k)
            _invert(lists, users.length, positions)
        _count(positions, users.count, users.worths, self.sums)
        users.providers.count_in(lists, users.items, users.length, self.providers)
        self.rounds += lists.shape[1]


class RankingCounter(Counter):
    """For a cell without re-ranking, where every candidate has a rank and not only the first k."""

    def __init__(self, users: Users) -> None:
        super().__init__(users)
        self.score_sums = users.worths.new_zeros(len(users), 2, users.items.shape[1])

    def add_rounds(self, rounds: Rounds) -> None:
        self.add(rounds.order, rounds.rank)
        _sum_scores(rounds.scores, rounds.ranked, rounds.rank, self.users.count, self.score_sums)


class Tally:
    """Means over rounds. Cell 0 is the baseline: no noise and no re-ranking.

    shown, discount, attention: [users, cells, candidates], what each candidate received in a list
    providers: [users, cells], distinct providers in a list
    rank_gap, score: [users, cells without re-ranking, candidates], `(N − rank)/(N − 1) − minmax(s)` and `s`
    """

    def __init__(self, users: Users) -> None:
        cells, (count, width) = users.plan.cells, users.items.shape
        self.users = users
        self.plain_cells = [index for index, cell in enumerate(cells) if cell.reranker == "none"]
        self.means = users.scores.new_empty(SUMS, count, len(cells), width)
        self.shown, self.discount, self.attention = self.means
        self.providers = users.scores.new_empty(count, len(cells))
        self.rank_gap, self.score = users.scores.new_empty(2, count, len(self.plain_cells), width)

    def settle(self, cell: int, counter: Counter) -> None:
        cells = self.users.count.new_full((len(self.users), 1), cell)
        self.settle_steps(cells, counter, torch.zeros_like(counter.sums)[:, None], counter.providers[:, None])
        if isinstance(counter, RankingCounter):
            place = self.plain_cells.index(cell)
            self.rank_gap[:, place], self.score[:, place] = (counter.score_sums / counter.rounds).unbind(1)

    def settle_steps(self, cells: Tensor, start: Counter, steps: Tensor, provider_steps: Tensor) -> None:
        """Each of `cells` [users, n] gets the steps up to its own. Providers count from 0, the rest from `start`."""
        changes, scale = (steps, provider_steps), self.users.attention_scale
        _settle(cells, start.sums.clone(), changes, scale, start.rounds, self.means, self.providers)

    def where_not_reranked(self, values: Tensor) -> Tensor:
        """Spread [users, cells without re-ranking] over all cells; the others are undefined."""
        spread = torch.full_like(self.providers, torch.nan)
        spread[:, self.plain_cells] = values
        return spread


@kernel
def _invert(lists: Any, length: Any, positions: Any) -> None:
    for user in rows(len(lists)):
        for turn in range(lists.shape[1]):
            for position in lanes(length[user]):
                positions[user, turn, lists[user, turn, position]] = position


@kernel
def _count(positions: Any, count: Any, worths: Any, sums: Any) -> None:
    k = worths.shape[1] - 1
    for user in rows(len(positions)):
        for turn in range(positions.shape[1]):
            for candidate in lanes(count[user]):
                position = np.uint32(positions[user, turn, candidate])
                if position < k:
                    for kind in range(SUMS):
                        sums[user, kind, candidate] += worths[kind, position]


@kernel
def _sum_scores(scores: Any, ranked: Any, rank: Any, count: Any, sums: Any) -> None:
    for user in rows(len(scores)):
        last = max(count[user] - 1, 0)
        for turn in range(scores.shape[1]):
            low = np.float64(ranked[user, turn, last])
            per_rank, per_score = np.float64(1) / last, 1 / (ranked[user, turn, 0] - low)
            for candidate in lanes(count[user]):
                score = scores[user, turn, candidate]
                sums[user, 0, candidate] += (last - rank[user, turn, candidate]) * per_rank - (score - low) * per_score
                sums[user, 1, candidate] += score


@kernel
def _settle(cells: Any, sums: Any, changes: Any, scale: Any, rounds: int, means: Any, providers: Any) -> None:
    steps, provider_steps = changes
    for user in rows(len(cells)):
        distinct = 0.0
        for step in range(cells.shape[1]):
            cell = cells[user, step]
            distinct += provider_steps[user, step]
            providers[user, cell] = distinct / rounds
            for kind in range(SUMS):
                factor = (scale[user] if kind == SUMS - 1 else 1.0) / rounds
                running, this = sums[user, kind], steps[user, step, kind]
                for candidate in lanes(len(running)):
                    running[candidate] += this[candidate]
                    means[kind, user, cell, candidate] = running[candidate] * factor
