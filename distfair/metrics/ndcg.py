"""Accuracy: how high the user's held-out items stand in a list, from 0 to 1.

DCG@k against the truth ÷ the DCG of the truth in its best order
"""

import numpy as np
from torch import Tensor

from distfair.compute.devices import tensor
from distfair.compute.sums import dot
from distfair.engine.tally import Tally
from distfair.engine.users import Users

BETTER = "higher"
NEEDS = ("truth",)
CUTOFFS = True
ORDER = 1


def measure(tally: Tally, users: Users) -> Tensor:
    return (dot(tally.discount, users.truth_gain) / ideal_dcg(users)[:, None]).clamp_(max=1)  # Rounding could pass 1.


def ideal_dcg(users: Users) -> Tensor:
    if users.plan.gain == "binary":
        possible_hits = users.truth_size.clamp(max=users.k)
        return users.discount.cumsum(0)[possible_hits - 1] * (possible_hits > 0)
    truth, user = users.shard.truth, users.shard.truth.row_of_entry
    gains = users.truth_gains[np.lexsort((-users.truth_gains, user))]
    position = np.arange(len(user)) - truth.starts[user]
    discounted = np.where(position < users.k, gains / np.log2(position + 2), 0)
    return tensor(np.bincount(user, discounted, len(users)).astype(np.float64), users.device)
