"""The seam between lists and metrics: what each candidate received, summed over rounds. Lists are never kept."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.compute.arrays import split, tensor
from distfair.compute.kernels import add, kernel, lanes, rows, tasks
from distfair.engine.rounds import Rounds
from distfair.engine.users import Users

SUMS = 3  # times shown, discount received, attention received


class Counter:
    """Running sums for one cell."""

    def __init__(self, users: Users) -> None:
        self.users, self.rounds = users, 0
        self.sums = users.worths.new_zeros(len(users), SUMS, users.items.shape[1])
        self.providers = users.worths.new_zeros(len(users))

    def add(self, lists: Tensor) -> None:
        """`lists` holds candidates [users, rounds, ≥ k]."""
        _count_places(lists, self.users.length, self.users.worths, self.sums)
        self._finish(lists)

    def _finish(self, lists: Tensor) -> None:
        self.users.providers.count_in(lists, self.users.items, self.users.length, self.providers)
        self.rounds += lists.shape[1]


class RankingCounter(Counter):
    """For a cell without re-ranking, where every candidate has a rank and not only the first k."""

    def __init__(self, users: Users) -> None:
        super().__init__(users)
        self.score_sums = users.worths.new_zeros(len(users), 2, users.items.shape[1])

    def add_rounds(self, rounds: Rounds) -> None:
        scores = rounds.scores, rounds.lowest, rounds.spread.double().reciprocal_()
        _count_ranks(rounds.rank, scores, self.users.count, self.users.worths, self.sums, self.score_sums)
        self._finish(rounds.order)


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
        spread[:, tensor(np.array(self.plain_cells), values.device)] = values
        return spread


@kernel
def _count_places(lists: Any, length: Any, worths: Any, sums: Any) -> None:
    for task in tasks(lists.shape[0] * lists.shape[1]):
        user, turn = split(task, lists.shape[1])
        for position in range(length[user]):
            for kind in range(SUMS):
                add(sums, (user, kind, lists[user, turn, position]), worths[kind, position])


@kernel
def _count_ranks(ranks: Any, rounds: Any, count: Any, worths: Any, sums: Any, score_sums: Any) -> None:
    (scores, lowest, per_score), k = rounds, np.uint32(worths.shape[1] - 1)
    for user in rows(len(ranks)):
        last, turns = count[user] - 1, ranks.shape[1]
        for candidate in lanes(count[user]):
            shown, discount, attention, rank_sum, scaled, total = 0, 0.0, 0.0, 0, 0.0, 0.0
            for turn in range(turns):
                rank, score = np.uint32(ranks[user, turn, candidate]), scores[user, turn, candidate]
                shown, rank_sum, total = shown + int(rank < k), rank_sum + int(rank), total + score
                discount, attention = discount + worths[1, min(rank, k)], attention + worths[2, min(rank, k)]
                scaled += (score - lowest[user, turn, 0]) * per_score[user, turn, 0]
            sums[user, 0, candidate] += shown
            sums[user, 1, candidate] += discount
            sums[user, 2, candidate] += attention
            score_sums[user, 0, candidate] += turns - np.float64(rank_sum) / last - scaled
            score_sums[user, 1, candidate] += total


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
