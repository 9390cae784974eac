"""The case of one provider to an item, and equal weights.

Only a provider's best candidate, its leader, can collect the bonus. The greedy list is therefore a merge of the
leaders with the rest, and all that a stronger bonus does is to let a leader overtake one of the rest.
"""

from typing import Any

import numpy as np
from torch import Tensor

from distfair.compute.devices import worker_count
from distfair.compute.kernels import add, helper, kernel, split, tasks
from distfair.engine.counters import SUMS
from distfair.engine.providers import cover, forget
from distfair.engine.rounds import Rounds
from distfair.engine.users import Users


def count_changes(users: Users, rounds: Rounds, strengths: Tensor, steps: Tensor, provider_steps: Tensor) -> None:
    providers = users.providers
    workers = worker_count(strengths, len(users) * len(rounds), 8 * providers.words + 8 * users.k)
    scratch = providers.empty_sets(workers), users.items.new_empty(workers, 2, users.k)
    ranking = rounds.probability, rounds.order, users.items, users.count
    rises = (users.position_weights[:, :-1] - users.position_weights[:, 1:]).contiguous()
    _overtake(strengths, ranking, providers.bits, providers.count, rises, scratch, steps, provider_steps)


@helper
def _first_above(strengths: Any, own: Any, other: Any) -> int:
    """The first strength at which `own + strength > other`. Counting vectorises, and so beats a binary search."""
    below = 0
    for step in range(len(strengths)):
        below += own + strengths[step] <= other
    return below


@kernel
def _overtake(
    strengths: Any, ranking: Any, bits: Any, provider_count: int, rises: Any, scratch: Any, steps: Any, providers: Any
) -> None:
    probabilities, orders, items, count = ranking
    sets, ranks = scratch
    k = rises.shape[1]
    for worker in tasks(len(sets)):
        covered, leaders, rest = sets[worker], ranks[worker, 0], ranks[worker, 1]
        for task in range(worker, orders.shape[0] * orders.shape[1], len(sets)):
            user, turn = split(task, orders.shape[1])
            p, order, bonuses = probabilities[user, turn], orders[user, turn], strengths[user]
            strongest, led, others, listed = bonuses[len(bonuses) - 1], 0, 0, 0
            for rank in range(count[user]):
                if led == min(k, provider_count) or (rank >= k and p[rank] + strongest <= p[k - 1]):
                    break
                new = cover(bits, items[user, order[rank]], covered)
                # Written without a branch, which would be mispredicted half the time.
                leaders[led] = rank
                if others < k:
                    rest[others] = rank
                led, others, listed = led + new, others + 1 - new, listed + new * (rank < k)
            add(providers, (user, 0), np.float64(listed))

            for ahead in range(led):
                rank = leaders[ahead]
                forget(bits, items[user, order[rank]], covered)
                for position in range(min(rank, k) - 1, ahead - 1, -1):
                    passed = rest[position - ahead]
                    if p[rank] + strongest <= p[passed]:
                        break
                    step = np.int64(_first_above(bonuses, p[rank], p[passed]))
                    up, down = np.uint32(order[rank]), np.uint32(order[passed])
                    for kind in range(1, SUMS):
                        add(steps, (user, step, kind, up), rises[kind, position])
                        add(steps, (user, step, kind, down), -rises[kind, position])
                    if position == k - 1:  # Only here does an item enter the list.
                        add(steps, (user, step, 0, up), 1.0)
                        add(steps, (user, step, 0, down), -1.0)
                        add(providers, (user, step), 1.0)
