"""The share of the user's held-out items that a list finds, out of as many as it could hold.

hits@k ÷ min(k, truth size)
"""

from torch import Tensor

from distfair.compute.sums import dot
from distfair.engine.tally import Tally
from distfair.engine.users import Users

BETTER = "higher"
NEEDS = ("truth",)
CUTOFFS = True
ORDER = 2


def measure(tally: Tally, users: Users) -> Tensor:
    return dot(tally.shown, users.hit) / users.truth_size.clamp(max=users.k)[:, None]
