"""The general case: any number of providers to an item, and any weights.

Each candidate's value is a line in the strength. So a position's pick holds until another line crosses its own, and
only positions whose pick has expired, or that follow a changed set of picks, are chosen again.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import worker_count
from distfair.compute.kernels import add, bit_count, helper, kernel, split, tasks
from distfair.engine.counters import SUMS
from distfair.engine.providers import cover, forget
from distfair.engine.rounds import Rounds
from distfair.engine.users import Users

# A search asks whether it can stop after this many rivals, so that its inner loop stays tight.
STRIDE = 32
# Expire a little early, so that rounding in a crossing point never keeps a stale pick.
EARLY = 1 - 1e-9


def count_changes(users: Users, rounds: Rounds, strengths: Tensor, steps: Tensor, provider_steps: Tensor) -> Tensor:
    """Also returns the lists at the last strength."""
    providers, width = users.providers, users.items.shape[1]
    workers = worker_count(strengths, len(users) * len(rounds), 8 * providers.words + 40 * width)
    by_rank = tuple(users.items.new_empty(2, workers, width))
    rivals = tuple(
        users.items.new_empty(workers, width, dtype=kind) for kind in (torch.int32, torch.int64, torch.float64)
    )
    by_position = users.items.new_empty(workers, users.k), strengths.new_empty(workers, users.k)
    scratch = providers.empty_sets(workers), by_rank, rivals, by_position
    lists = users.items.new_zeros(len(users), len(rounds), users.k)
    ranking = rounds.probability, rounds.order, users.items, users.count
    owners, changes = (providers.bits, providers.weights), (steps, provider_steps)
    _follow(strengths, ranking, owners, users.position_weights, scratch, changes, lists)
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


@helper
def _find_rivals(owners: Any, item_at: Any, covered: Any, rivals: Any) -> tuple[int, int]:
    """Rivals may earn a bonus: all but those whose only provider has a better candidate.

    Fills in each one's rank, first mask, and the most weight that it or a later one has. Returns how many there
    are, and how many providers they have between them.
    """
    bits, (ranks, rival_masks, ceiling) = owners[0], rivals
    starts, _, masks = bits
    count, providers = 0, 0
    for rank in range(len(item_at)):
        item = item_at[rank]
        new, mask = cover(bits, item, covered), masks[starts[item]]
        ranks[count], rival_masks[count] = rank, mask
        count += (new > 0) | (mask & (mask - 1) != 0) | (starts[item + 1] - starts[item] > 1)
        providers += new
    for rival in range(count):
        forget(bits, item_at[ranks[rival]], covered)
    most = 0.0
    for rival in range(count - 1, -1, -1):
        ceiling[rival] = most = max(most, _uncovered(owners, item_at[ranks[rival]], covered))
    return count, providers


@helper
def _next_above(record: float, rival: int, stop: int, owners: Any, item_at: Any, covered: Any, rivals: Any) -> Any:
    """The next rival before `stop` whose uncovered weight is above `record`, and that weight."""
    ranks, masks, _ = rivals
    if len(covered) == 1 and len(owners[1]) == 0:
        uncovered, most = ~covered[0], int(record)
        for index in range(np.uint64(rival), np.uint64(stop)):
            if bit_count(masks[index] & uncovered) > most:
                return np.int64(index), np.float64(bit_count(masks[index] & uncovered))
    else:
        for later in range(rival, stop):
            weight = _uncovered(owners, item_at[ranks[later]], covered)
            if weight > record:
                return later, weight
    return stop, record


@helper
def _choose(head: int, span: Any, p: Any, now: float, last: float, owners: Any, state: Any) -> tuple[int, float]:
    """The best pick at strength `now`, and the strength up to which it stays so.

    `head` is the best rank not yet listed. A later rival can beat it only with more uncovered weight than all before.
    """
    (rival, rival_count, most), (item_at, covered, rivals) = span, state
    ranks, _, ceiling = rivals
    pick, until = head, np.inf
    weight = record = _uncovered(owners, item_at[head], covered)
    while rival < rival_count:
        bound = min(ceiling[rival], most)
        if bound <= record or p[ranks[rival]] + last * bound < p[pick] + last * weight:
            break
        stop = min(rival + STRIDE, rival_count)
        rival, record = _next_above(record, rival, stop, owners, item_at, covered, rivals)
        if rival < stop:
            rank, rival = ranks[rival], rival + 1
            if p[rank] + now * record > p[pick] + now * weight:
                pick, weight, until = rank, record, np.inf
            else:
                until = min(until, EARLY * (np.float64(p[pick]) - p[rank]) / (record - weight))
    return pick, until


@kernel
def _follow(strengths: Any, ranking: Any, owners: Any, amounts: Any, scratch: Any, changes: Any, lists: Any) -> None:
    (probabilities, orders, items, count), (steps, provider_steps) = ranking, changes
    sets, by_rank, all_rivals, by_position = scratch
    (bits, weights), k = owners, lists.shape[2]
    for worker in tasks(len(sets)):
        covered, item_at, position_of = sets[worker], by_rank[0][worker], by_rank[1][worker]
        rivals = all_rivals[0][worker], all_rivals[1][worker], all_rivals[2][worker]
        listed, expiry, state = by_position[0][worker], by_position[1][worker], (item_at, covered, rivals)
        for task in range(worker, orders.shape[0] * orders.shape[1], len(sets)):
            user, turn = split(task, orders.shape[1])
            p, order, length = probabilities[user, turn], orders[user, turn], min(k, count[user])
            for rank in range(count[user]):
                item_at[rank], position_of[rank] = items[user, order[rank]], min(rank, k)
            for position in range(length):
                listed[position], expiry[position] = position, -1
            rival_count, coverable = _find_rivals(owners, item_at[: count[user]], covered, rivals)

            soonest, coverage_before, last = -1.0, 0, strengths[user, strengths.shape[1] - 1]
            for step in range(strengths.shape[1]):
                now, displaced = strengths[user, step], k + 1 + step
                if now <= soonest:
                    continue
                head, first_rival, pending, coverage, soonest = 0, 0, 0, 0, np.inf
                for position in range(length):
                    old = listed[position]
                    if pending or now > expiry[position]:
                        while position_of[head] < position:
                            head += 1
                        while first_rival < rival_count and position_of[rivals[0][first_rival]] < position:
                            first_rival += 1
                        # No rival can have more weight than is left to cover.
                        most = np.inf if len(weights) and coverage < coverable else np.float64(coverable - coverage)
                        span = first_rival, rival_count, most
                        pick, expiry[position] = _choose(head, span, p, now, last, owners, state)
                        if pick != old:
                            # `pending` counts old picks not yet placed again. At 0, what follows is as it was.
                            if position_of[old] == position:
                                position_of[old] = displaced
                                pending += 1
                            pending -= position_of[pick] == displaced
                            listed[position], position_of[pick] = pick, position
                            for kind in range(SUMS):
                                add(steps, (user, step, kind, order[old]), -amounts[kind, position])
                                add(steps, (user, step, kind, order[pick]), amounts[kind, position])
                    coverage += cover(bits, item_at[listed[position]], covered)
                    soonest = min(soonest, expiry[position])
                if len(covered) == 1:
                    covered[0] = 0
                else:
                    for position in range(length):
                        forget(bits, item_at[listed[position]], covered)
                add(provider_steps, (user, step), np.float64(coverage - coverage_before))
                coverage_before = coverage
            for position in range(length):
                lists[user, turn, position] = order[listed[position]]
