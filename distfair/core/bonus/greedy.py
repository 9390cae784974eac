"""The general case: any number of providers to an item, and any weights.

Each candidate's value is a line in the strength. So a position's pick holds until another line crosses its own, and
only positions whose pick has expired, or that follow a changed set of picks, are chosen again.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.core.arrays import split, worker_count
from distfair.core.kernels import add, bit_count, helper, kernel, tasks
from distfair.core.providers import cover, forget
from distfair.core.rounds import Rounds
from distfair.core.tally import SUMS
from distfair.core.users import Users

# A search looks for crossings this many strengths ahead: further costs longer searches, nearer costs more of them.
HORIZON = 8
# Expire a little early, so that rounding in a crossing point never keeps a stale pick.
EARLY = 1 - 1e-9


def count_changes(users: Users, rounds: Rounds, strengths: Tensor, steps: Tensor, provider_steps: Tensor) -> Tensor:
    """Also returns the lists at the last strength."""
    providers, width = users.providers, users.items.shape[1]
    workers = worker_count(strengths, len(users) * len(rounds), 8 * providers.words + 40 * width)
    scratch = (
        providers.empty_sets(workers),
        users.items.new_empty(workers, 4, width),
        strengths.new_empty(workers, 2, width),
        strengths.new_empty(workers, width, dtype=torch.int64),
    )
    lists = users.items.new_zeros(len(users), len(rounds), users.k)
    ranking = rounds.probability, rounds.order, users.items, users.count
    heaviest = float(providers.weights.max()) if len(providers.weights) else 1.0
    owners = providers.bits, providers.weights
    _follow(strengths, ranking, owners, heaviest, users.worths, scratch, steps, provider_steps, lists)
    return lists


@helper
def _uncovered(owners: Any, item: int, covered: Any) -> float:
    """The weight of the item's providers that the list does not cover. Without weights, their number."""
    (starts, words, masks), weights = owners
    total = 0.0
    for entry in range(starts[item], starts[item + 1]):
        new = masks[entry] & ~covered[words[entry]]
        if len(weights) == 0:
            total += bit_count(new)
        else:
            while new:
                total += weights[words[entry] * 64 + bit_count((new & -new) - 1)]
                new &= new - 1
    return total


@kernel
def _follow(
    strengths: Any,
    ranking: Any,
    owners: Any,
    heaviest: float,
    worths: Any,
    scratch: Any,
    steps: Any,
    providers: Any,
    lists: Any,
) -> None:
    probabilities, orders, items, count = ranking
    sets, integers, reals, wide = scratch
    bits, k, last_step = owners[0], lists.shape[2], strengths.shape[1] - 1
    starts, words, masks = bits
    simple = sets.shape[1] == 1 and len(owners[1]) == 0
    for worker in tasks(len(sets)):
        covered, rival_masks = sets[worker], wide[worker]
        item_at, position_of, listed, rivals = (
            integers[worker, 0],
            integers[worker, 1],
            integers[worker, 2],
            integers[worker, 3],
        )
        ceiling, expiry = reals[worker, 0], reals[worker, 1]
        for task in range(worker, orders.shape[0] * orders.shape[1], len(sets)):
            user, turn = split(task, orders.shape[1])
            p, order, length = probabilities[user, turn], orders[user, turn], min(k, count[user])

            # Rivals are those that may earn a bonus: not one whose only provider has a better candidate.
            rival_count, coverable = 0, 0
            for rank in range(count[user]):
                item = items[user, order[rank]]
                item_at[rank], position_of[rank] = item, min(rank, k)
                new, mask = cover(bits, item, covered), masks[starts[item]]
                rivals[rival_count], rival_masks[rival_count] = rank, mask
                rival_count += (new > 0) | (mask & (mask - 1) != 0) | (starts[item + 1] - starts[item] > 1)
                coverable += new
            for rival in range(rival_count):
                forget(bits, item_at[rivals[rival]], covered)
            most = 0.0
            for rival in range(rival_count - 1, -1, -1):
                most = max(most, _uncovered(owners, item_at[rivals[rival]], covered))
                ceiling[rival] = most
            for position in range(length):
                listed[position], expiry[position] = position, -1

            soonest, coverage_before = -1.0, 0
            for step in range(last_step + 1):
                strength = strengths[user, step]
                if strength <= soonest:
                    continue
                horizon, displaced = strengths[user, min(step + HORIZON, last_step)], k + 1 + step
                head, first_rival, pending, coverage, soonest = 0, 0, 0, 0, np.inf
                for position in range(length):
                    pick = old = listed[position]
                    if pending or strength > expiry[position]:
                        while position_of[head] < position:
                            head += 1
                        pick, until = head, np.inf
                        weight = record = _uncovered(owners, item_at[head], covered)
                        left = (coverable - coverage) * heaviest / EARLY if len(owners[1]) else coverable - coverage
                        rival = first_rival
                        while rival < rival_count:
                            rank, bound = rivals[rival], min(ceiling[rival], left)
                            if bound <= record:
                                break
                            if p[rank] + horizon * bound < p[pick] + horizon * weight:
                                until = min(until, horizon)
                                break
                            if simple:
                                own = np.float64(bit_count(rival_masks[rival] & ~covered[0]))
                            else:
                                own = _uncovered(owners, item_at[rank], covered)
                            first_rival += (own == 0) & (rival == first_rival)
                            rival += 1
                            if own > record:
                                record = own
                                if p[rank] + strength * own > p[pick] + strength * weight:
                                    pick, weight, until = rank, own, np.inf
                                else:
                                    until = min(until, EARLY * (np.float64(p[pick]) - p[rank]) / (own - weight))
                        expiry[position] = until
                    if pick != old:
                        # `pending` counts old picks not yet placed again. At 0, what follows is as it was.
                        if position_of[old] == position:
                            position_of[old] = displaced
                            pending += 1
                        pending -= position_of[pick] == displaced
                        listed[position], position_of[pick] = pick, position
                        for kind in range(SUMS):
                            add(steps, (user, step, kind, order[old]), -worths[kind, position])
                            add(steps, (user, step, kind, order[pick]), worths[kind, position])
                    coverage += cover(bits, item_at[pick], covered)
                    soonest = min(soonest, expiry[position])
                for position in range(length):
                    forget(bits, item_at[listed[position]], covered)
                add(providers, (user, step), np.float64(coverage - coverage_before))
                coverage_before = coverage
            for position in range(length):
                lists[user, turn, position] = order[listed[position]]
