"""The general case on the CPU: any number of providers to an item, and any weights.

Each candidate's value is a line in the strength. So a position's pick holds until another line crosses its own, and
only positions whose pick has expired, or that follow a changed set of picks, are chosen again.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.compute.kernels import bit_count, cpu_kernel, helper, split
from distfair.engine.bonus.changes import Changes
from distfair.engine.counters import SUMS
from distfair.engine.providers import cover, forget
from distfair.engine.rounds import Rounds
from distfair.engine.users import Users

# A search asks whether it can stop after this many rivals, so that its inner loop stays tight.
STRIDE = 32
# Expire a little early, so that rounding in a crossing point never keeps a stale pick.
EARLY = 1 - 1e-9


def count_changes(users: Users, rounds: Rounds, strengths: Tensor, changes: Changes, clear: bool) -> None:
    if clear:
        changes.sums.zero_()
    providers, width, new = users.providers, users.items.shape[1], users.items.new_empty
    rivals = tuple(new(width, dtype=kind) for kind in (torch.int32, torch.int64, torch.float64))
    scratch = providers.empty_sets(1)[0], new(width), new(width), rivals, new(users.k), strengths.new_empty(users.k)
    ranking = rounds.probability, rounds.order, users.items, users.count
    _follow(strengths, ranking, (providers.bits, providers.weights), users.position_weights, scratch, changes)


@helper
def uncovered_weight(owners: Any, item: int, covered: Any) -> float:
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
        ceiling[rival] = most = max(most, uncovered_weight(owners, item_at[ranks[rival]], covered))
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
            weight = uncovered_weight(owners, item_at[ranks[later]], covered)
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
    weight = record = uncovered_weight(owners, item_at[head], covered)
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


@helper
def _update(now: float, last: float, step: int, turn: Any, owners: Any, scratch: Any, weights: Any, sums: Any) -> Any:
    """Brings the list up to the strength `now`. Returns its providers, and the strength up to which it stays so."""
    (p, order, length, rival_count, coverable), (covered, item_at, position_of, rivals, listed, expiry) = turn, scratch
    head, first_rival, pending, coverage, soonest, displaced = 0, 0, 0, 0, np.inf, len(listed) + 1 + step
    for position in range(length):
        old = listed[position]
        if pending or now > expiry[position]:
            while position_of[head] < position:
                head += 1
            while first_rival < rival_count and position_of[rivals[0][first_rival]] < position:
                first_rival += 1
            # No rival can have more weight than is left to cover.
            most = np.inf if len(owners[1]) and coverage < coverable else np.float64(coverable - coverage)
            span = first_rival, rival_count, most
            pick, expiry[position] = _choose(head, span, p, now, last, owners, (item_at, covered, rivals))
            if pick != old:
                # `pending` counts old picks not yet placed again. At 0, what follows is as it was.
                if position_of[old] == position:
                    position_of[old] = displaced
                    pending += 1
                pending -= position_of[pick] == displaced
                listed[position], position_of[pick] = pick, position
                for kind in range(SUMS):
                    sums[kind, np.uint32(order[old])] -= weights[kind, position]
                    sums[kind, np.uint32(order[pick])] += weights[kind, position]
        coverage += cover(owners[0], np.uint32(item_at[np.uint32(listed[position])]), covered)
        soonest = min(soonest, expiry[position])
    if len(covered) == 1:
        covered[0] = 0
    else:
        for position in range(length):
            forget(owners[0], item_at[listed[position]], covered)
    return coverage, soonest


@cpu_kernel
def _follow(strengths: Any, ranking: Any, owners: Any, weights: Any, scratch: Any, changes: Any) -> None:
    (probabilities, orders, items, count), (sums, providers, lists, places) = ranking, changes
    covered, item_at, position_of, rivals, listed, expiry = scratch
    for task in range(orders.shape[0] * orders.shape[1]):
        user, turn = split(task, orders.shape[1])
        order, length = orders[user, turn], min(len(listed), count[user])
        for rank in range(count[user]):
            item_at[rank], position_of[rank] = items[user, order[rank]], min(rank, len(listed))
        for position in range(length):
            listed[position], expiry[position] = position, -1
        rival_count, coverable = _find_rivals(owners, item_at[: count[user]], covered, rivals)
        this_turn = probabilities[user, turn], order, length, rival_count, coverable

        soonest, coverage, last = -1.0, 0, strengths[user, strengths.shape[1] - 1]
        for step in range(strengths.shape[1]):
            now = strengths[user, step]
            if now > soonest:
                before = coverage
                coverage, soonest = _update(now, last, step, this_turn, owners, scratch, weights, sums[user, step])
                providers[user, step] += coverage - before
            for position in range(length if len(lists) else 0):
                lists[user, places[user, step], turn, position] = order[listed[position]]
