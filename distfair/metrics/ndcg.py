"""Accuracy: how high the user's held-out items stand in a list, from 0 to 1.

DCG@k against the truth ÷ the DCG of min(k, truth size) hits
"""

from torch import Tensor

from distfair.compute.arrays import dot
from distfair.engine.tally import Tally
from distfair.engine.users import Users

BETTER = "higher"


def measure(tally: Tally, users: Users) -> Tensor:
    possible_hits = users.truth_size.clamp(max=users.k)
    ideal = users.discount.cumsum(0)[possible_hits - 1] * (possible_hits > 0)
    return (dot(tally.discount, users.hit) / ideal[:, None]).clamp_(max=1)  # Rounding could pass 1.
