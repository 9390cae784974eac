"""How far a list's mix of providers is from that of the user's history; 0 is the same mix.

KL(p ‖ 0.99 q + 0.01 p), in nats, where p is the history's mix and q the list's (Steck 2018)
"""

import math
from typing import Any

import numpy as np
from torch import Tensor

from distfair.compute.devices import tensor, worker_count
from distfair.compute.kernels import helper, kernel, tasks
from distfair.engine.inputs import Catalogue
from distfair.engine.lists import Lists
from distfair.engine.users import Users

BETTER = "lower"
NEEDS = ("providers", "history")
ON_REQUEST = True

SMOOTHING = 0.01


def measure_lists(lists: Lists, users: Users) -> Tensor:
    divergence, providers = users.position_weights.new_empty(len(lists)), max(users.providers.count, 1)
    history = tuple(tensor(part, users.device) for part in (users.shard.history.starts, users.shard.history.columns))
    owners = users.catalogue.derived(_owner_starts), users.catalogue.derived(_owners)
    mixes = divergence.new_zeros(worker_count(divergence, len(users), 16 * providers), 2, providers)
    _diverge(divergence, lists.candidates, lists.starts(len(users)), users.items, history, owners, mixes)
    return divergence


def _owner_starts(catalogue: Catalogue) -> np.ndarray:
    return catalogue.owners.starts


def _owners(catalogue: Catalogue) -> np.ndarray:
    return catalogue.owners.columns


@helper
def _spread(item: int, owners: Any, mix: Any) -> int:
    """An item counts 1, which its providers share. Returns 0 if it has none."""
    first, last = owners[0][item], owners[0][item + 1]
    for entry in range(first, last):
        mix[owners[1][entry]] += 1 / (last - first)
    return int(last > first)


@kernel
def _diverge(divergence: Any, lists: Any, starts: Any, items: Any, history: Any, owners: Any, mixes: Any) -> None:
    for worker in tasks(len(mixes)):
        wanted, offered = mixes[worker, 0], mixes[worker, 1]
        for user in range(worker, len(items), len(mixes)):
            seen, history_total = history[1][history[0][user] : history[0][user + 1]], 0
            for item in seen:
                history_total += _spread(item, owners, wanted)
            for index in range(starts[user], starts[user + 1]):
                list_total = 0
                for candidate in lists[index]:
                    if candidate >= 0:
                        list_total += _spread(items[user, candidate], owners, offered)
                # Start from a list with none of the history's providers, and correct for those that it has.
                total = -math.log(SMOOTHING)
                for candidate in lists[index]:
                    item = items[user, max(candidate, 0)]
                    for owner in owners[1][owners[0][item] : owners[0][item + 1]]:
                        if wanted[owner] > 0 and offered[owner] > 0:
                            p, q = wanted[owner] / history_total, offered[owner] / list_total
                            total += p * math.log(SMOOTHING * p / ((1 - SMOOTHING) * q + SMOOTHING * p))
                        offered[owner] = 0
                divergence[index] = max(total, 0.0) if history_total > 0 and list_total > 0 else np.nan
            for item in seen:
                for owner in owners[1][owners[0][item] : owners[0][item + 1]]:
                    wanted[owner] = 0
