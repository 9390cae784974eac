"""The case of one provider to an item, and equal weights.

Only a provider's best candidate, its leader, can collect the bonus. The greedy list is therefore a merge of the
leaders with the rest, and all that a stronger bonus does is to let a leader overtake one of the rest.
"""

from typing import Any

import numpy as np
from torch import Tensor

from distfair.compute.devices import worker_count
from distfair.compute.kernels import add, helper, kernel, split, tasks
from distfair.engine.bonus.changes import Changes
from distfair.engine.counters import SUMS
from distfair.engine.providers import cover, forget
from distfair.engine.rounds import Rounds
from distfair.engine.users import Users


def count_changes(users: Users, rounds: Rounds, strengths: Tensor, changes: Changes, clear: bool) -> None:
    providers = users.providers
    workers = worker_count(strengths, len(users) * len(rounds), 8 * providers.words + 8 * (users.k + 1))
    scratch = providers.empty_sets(workers), users.items.new_empty(workers, 2, users.k + 1)
    ranking = rounds.probability, rounds.order, users.items, users.count
    rises = (users.position_weights[:, :-1] - users.position_weights[:, 1:]).contiguous()
    # A lone worker clears each user's sums just before it adds to them, which brings them into the cache.
    if clear and workers > 1:
        changes.sums.zero_()
    _overtake(strengths, ranking, (providers.bits, providers.count), rises, scratch, changes, clear and workers == 1)


@helper
def _first_above(strengths: Any, own: Any, other: Any) -> int:
    """The first strength at which `own + strength > other`. Counting vectorises, and so beats a binary search."""
    below = 0
    for step in range(len(strengths)):
        below += own + strengths[step] <= other
    return below


@helper
def _find_leaders(turn: Any, strongest: float, most: int, bits: Any, covered: Any, ranks: Any) -> tuple[Any, int, Any]:
    """Fills in the ranks of the leaders that could be listed, and of the first k others.

    Returns the number of those leaders, of ranks seen, and of providers in the plain list.
    """
    (p, order, items, count), leaders, rest, k = turn, ranks[0], ranks[1], ranks.shape[1] - 1
    led = listed = word = np.int64(0)
    seen, last_listed = 0, p[min(k, len(p)) - 1]
    for rank in range(count):
        if led == most or (rank >= k and p[rank] + strongest <= last_listed):
            break
        item = np.uint32(items[np.uint32(order[rank])])
        if len(covered) == 1:  # An item's one entry is its own number, and the set fits a register.
            new, word = np.int64(bits[2][item] & ~word != 0), word | bits[2][item]
        else:
            new = np.int64(cover(bits, item, covered))
        # Written without a branch, which would be mispredicted half the time.
        leaders[np.uint32(led)], rest[np.uint32(min(rank - led, k))] = rank, rank
        led, seen, listed = led + new, rank + 1, listed + new * (rank < k)
    for ahead in range(led if len(covered) > 1 else 0):
        forget(bits, items[order[leaders[ahead]]], covered)
    return led, seen, listed


@helper
def _clear(sums: Any) -> None:
    for step in range(sums.shape[0]):
        for kind in range(SUMS):
            row = sums[step, kind]
            for candidate in range(len(row)):
                row[candidate] = 0


@helper
def _merge(turn: Any, strength: float, ranks: Any, led: int, seen: int, picks: Any) -> None:
    p, order, _, count = turn
    ahead = 0
    for position in range(min(len(picks), count)):
        behind = position - ahead
        rank = np.int64(ranks[1, behind]) if behind < seen - led else np.int64(led + behind)
        if ahead < led and (ranks[0, ahead] < rank or p[ranks[0, ahead]] + strength > p[rank]):
            rank, ahead = np.int64(ranks[0, ahead]), ahead + 1
        picks[position] = order[rank]


@kernel
def _overtake(strengths: Any, ranking: Any, owners: Any, rises: Any, scratch: Any, changes: Any, clear: bool) -> None:
    (probabilities, orders, items, count), (sums, providers, lists, places) = ranking, changes
    (bits, provider_count), (sets, all_ranks), k = owners, scratch, rises.shape[1]
    for worker in tasks(len(sets)):
        covered, ranks = sets[worker], all_ranks[worker]
        for task in range(worker, orders.shape[0] * orders.shape[1], len(sets)):
            user, turn = split(task, orders.shape[1])
            p, order, bonuses, own_sums = probabilities[user, turn], orders[user, turn], strengths[user], sums[user]
            if clear and turn == 0:
                _clear(own_sums)
            this_turn, strongest = (p, order, items[user], count[user]), bonuses[len(bonuses) - 1]
            led, seen, listed = _find_leaders(this_turn, strongest, min(k, provider_count), bits, covered, ranks)
            add(providers, (user, 0), np.float64(listed))
            for each in range(len(bonuses) if len(lists) else 0):
                _merge(this_turn, bonuses[each], ranks, led, seen, lists[user, places[user, each], turn])

            for ahead in range(led):
                rank = np.uint32(ranks[0, ahead])
                own, up = np.float64(p[rank]), np.uint32(order[rank])
                for position in range(min(np.int64(rank), k) - 1, ahead - 1, -1):
                    passed = np.uint32(ranks[1, np.uint32(position - ahead)])
                    if own + strongest <= p[passed]:
                        break
                    step, down = np.uint32(_first_above(bonuses, own, p[passed])), np.uint32(order[passed])
                    for kind in range(1, SUMS):
                        rise = rises[kind, np.uint32(position)]
                        add(own_sums, (step, kind, up), rise)
                        add(own_sums, (step, kind, down), -rise)
                    if position == k - 1:  # Only here does an item enter the list.
                        add(own_sums, (step, 0, up), 1.0)
                        add(own_sums, (step, 0, down), -1.0)
                        add(providers[user], step, 1.0)
