"""The general case on a GPU: a warp takes one list, and each of its threads one strength.

All threads then read the same candidate at the same time and differ only in what they have covered, so they stay in
step and need nothing from each other. A second loop counts how neighbouring strengths' lists differ.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import SCRATCH_BYTES, worker_count
from distfair.compute.kernels import add, bit_count, helper, kernel, split, tasks
from distfair.engine.bonus.changes import Changes
from distfair.engine.bonus.greedy import uncovered_weight
from distfair.engine.counters import SUMS
from distfair.engine.providers import cover, forget
from distfair.engine.rounds import Rounds
from distfair.engine.users import Users

# A scan asks whether it can stop after this many candidates.
STRIDE = 16
UNKNOWN_WEIGHT = 1e30


def count_changes(users: Users, rounds: Rounds, strengths: Tensor, changes: Changes, clear: bool) -> None:
    if clear:
        changes.sums.zero_()
    providers, (_, turns, _), steps = users.providers, rounds.order.shape, strengths.shape[1]
    at_once = max(1, SCRATCH_BYTES // (4 * turns * steps * (users.k + 1)))
    for first in range(0, len(users), at_once):
        span = slice(first, first + at_once)
        order, count = rounds.order[span], users.count[span]
        item_at = users.items[span, None].expand_as(order).gather(2, order.long())
        # Threads come last in every array that they write, so that a warp's writes lie side by side.
        picks, coverage = order.new_empty(len(order), turns, users.k, steps), order.new_empty(len(order), turns, steps)
        workers = worker_count(strengths, coverage.numel(), 8 * providers.words)
        sets = strengths.new_zeros(providers.words, workers, dtype=torch.int64)
        ranking, owners = (rounds.probability[span], item_at, count), (providers.bits, providers.weights)
        _make_lists(strengths[span], ranking, owners, sets, picks, coverage)
        _compare(picks, coverage, order, count, users.position_weights, tuple(part[span] for part in changes))


@helper
def _is_listed(rank: int, listed: Any, length: int) -> bool:
    found = False
    for position in range(length):
        found |= listed[position] == rank
    return found


@helper
def _scan(head: int, most: float, now: float, p: Any, item_at: Any, owners: Any, covered: Any) -> tuple[int, float]:
    """The best pick, and a new bound on any candidate's uncovered weight.

    `head` is the best rank not yet listed. A later one can beat it only with more weight than all before it, which a
    listed one never has.
    """
    masks, simple, open_bits = owners[0][2], len(covered) == 1 and len(owners[1]) == 0, ~covered[0]
    record = uncovered_weight(owners, item_at[head], covered)
    pick, best, record_count = head, p[head] + now * record, np.int64(record)
    for first in range(head + 1, len(item_at), STRIDE):
        if record >= most or p[first] + now * most <= best:
            return pick, most
        for rank in range(first, min(first + STRIDE, len(item_at))):
            # With one word of providers and no weights, most candidates are dismissed without any float.
            if simple and bit_count(masks[item_at[rank]] & open_bits) <= record_count:
                continue
            weight = uncovered_weight(owners, item_at[rank], covered)
            if weight > record:
                record, record_count, value = weight, np.int64(weight), p[rank] + now * weight
                pick, best = (rank, value) if value > best else (pick, best)
    return pick, record


@kernel
def _make_lists(strengths: Any, ranking: Any, owners: Any, sets: Any, picks: Any, coverage: Any) -> None:
    (probabilities, items_at, count), (_, turns, k, steps) = ranking, picks.shape
    for worker in tasks(sets.shape[1]):
        covered = sets[:, worker]
        for task in range(worker, coverage.size, sets.shape[1]):
            row, step = split(task, steps)
            user, turn = split(row, turns)
            p, item_at, listed = (
                probabilities[user, turn],
                items_at[user, turn, : count[user]],
                picks[user, turn, :, step],
            )
            length, head, most, distinct = min(k, count[user]), 0, UNKNOWN_WEIGHT, 0
            for position in range(length):
                while _is_listed(head, listed, position):
                    head += 1
                pick, most = _scan(head, most, strengths[user, step], p, item_at, owners, covered)
                listed[position] = pick
                distinct += cover(owners[0], item_at[pick], covered)
            for position in range(length):
                forget(owners[0], item_at[listed[position]], covered)
            coverage[user, turn, step] = distinct


@kernel
def _compare(picks: Any, coverage: Any, orders: Any, count: Any, weights: Any, changes: Any) -> None:
    (sums, providers, lists, places), (_, turns, k, steps) = changes, picks.shape
    for task in tasks(coverage.size):
        row, step = split(task, steps)
        user, turn = split(row, turns)
        order, gained = orders[user, turn], coverage[user, turn, step] - (coverage[user, turn, step - 1] if step else 0)
        if gained:
            add(providers, (user, step), np.float64(gained))
        for position in range(min(k, count[user])):
            new, old = picks[user, turn, position, step], picks[user, turn, position, step - 1] if step else position
            if new != old:
                for kind in range(SUMS):
                    add(sums, (user, step, kind, order[old]), -weights[kind, position])
                    add(sums, (user, step, kind, order[new]), weights[kind, position])
            if len(lists):
                lists[user, places[user, step], turn, position] = order[new]
