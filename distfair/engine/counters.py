"""Running sums for one cell: how often each candidate was shown, and the discount and attention that it received."""

from typing import Any

import numpy as np
from torch import Tensor

from distfair.compute.kernels import add, kernel, lanes, rows, split, tasks
from distfair.engine.lists import Lists
from distfair.engine.providers import count_by_masks
from distfair.engine.rounds import Rounds
from distfair.engine.users import QUANTUM, Users

SUMS = 3  # times shown, discount received, attention received


class Counter:
    """For lists without empty places, which have one length for each user."""

    def __init__(self, users: Users) -> None:
        self.users, self.rounds = users, 0
        self.sums = users.position_weights.new_zeros(len(users), SUMS, users.items.shape[1])
        self.providers = users.position_weights.new_zeros(len(users))

    def add(self, picks: Tensor) -> None:
        """`picks` holds candidates [users, rounds, ≥ length]."""
        users = self.users
        _count_picks(picks, users.length, users.position_weights, self.sums)
        if picks.shape[1] > 1 and users.provider_masks is not None:
            count_by_masks(picks, users.provider_masks, users.length, self.providers)
        else:
            users.providers.count_in(picks, users.items, users.length, self.providers)
        self.rounds += picks.shape[1]


class ListCounter:
    """For lists of any lengths, with empty places, and any number of them for each user."""

    def __init__(self, users: Users) -> None:
        self.users = users
        # The last sum is each candidate's share of its list's filled places.
        self.sums = users.position_weights.new_zeros(len(users), SUMS + 1, users.items.shape[1])
        # How many lists each user has, how many of them hold an item, and their distinct providers.
        self.lists, self.filled_lists, self.providers = users.position_weights.new_zeros(3, len(users))

    def add(self, lists: Lists) -> None:
        users, lists = self.users, lists.at(self.users.k)
        counts = self.lists, self.filled_lists
        _count_lists(lists.candidates, lists.user, users.position_weights, self.sums, counts)
        users.providers.count_in_lists(lists.candidates, lists.user, users.items, self.providers)


class RankCounter:
    """For a cell without re-ranking, where every candidate has a rank and a score, and not only the first k."""

    def __init__(self, users: Users) -> None:
        self.users, self.rounds = users, 0
        # (N − rank)/(N − 1) − minmax(score), and the score.
        self.sums = users.position_weights.new_zeros(len(users), 2, users.items.shape[1])

    def add(self, rounds: Rounds) -> None:
        _count_ranks(rounds.rank, rounds.scores, rounds.ranked, self.users.count, self.sums)
        self.rounds += len(rounds)


@kernel
def _count_picks(picks: Any, length: Any, weights: Any, sums: Any) -> None:
    for task in tasks(picks.shape[0] * picks.shape[1]):
        user, turn = split(task, picks.shape[1])
        for position in range(length[user]):
            candidate = np.uint32(picks[user, turn, position])
            for kind in range(SUMS):
                add(sums, (user, kind, candidate), weights[kind, position])


@kernel
def _count_lists(lists: Any, user_of: Any, weights: Any, sums: Any, counts: Any) -> None:
    for index in tasks(len(lists)):
        user, listed, filled, attention = user_of[index], lists[index], 0, 0.0
        for position in range(len(listed)):
            if listed[position] >= 0:
                filled, attention = filled + 1, attention + weights[2, position]
        add(counts[0], user, 1.0)
        add(counts[1], user, np.float64(filled > 0))
        for position in range(len(listed)):
            if listed[position] >= 0:
                # So far down a list that attention rounds to nothing, the filled places share it evenly.
                share = weights[2, position] / attention if attention > 0 else 1 / filled
                amounts = 1.0, weights[1, position], share, 1 / filled
                for kind in range(SUMS + 1):
                    add(sums, (user, kind, listed[position]), np.int64(amounts[kind] / QUANTUM + 0.5) * QUANTUM)


@kernel
def _count_ranks(ranks: Any, scores: Any, ranked: Any, count: Any, sums: Any) -> None:
    for user in rows(len(ranks)):
        gaps, totals, last = sums[user, 0], sums[user, 1], count[user] - 1
        per_rank = np.float64(1) / last
        for turn in range(ranks.shape[1] if last >= 0 else 0):
            rank, score, lowest = ranks[user, turn], scores[user, turn], np.float64(ranked[user, turn, last])
            per_score = np.float64(1) / (ranked[user, turn, 0] - lowest)
            for candidate in lanes(last + 1):
                value = np.float64(score[candidate])
                gaps[candidate] += 1 - np.float64(rank[candidate]) * per_rank - (value - lowest) * per_score
                totals[candidate] += value
