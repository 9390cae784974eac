"""The share of a list's places that hold one of the user's held-out items.

hits@k ÷ k
"""

import torch
from torch import Tensor

from distfair.compute.sums import dot
from distfair.engine.tally import Tally
from distfair.engine.users import Users

BETTER = "higher"
NEEDS = ("truth",)
CUTOFFS = True
ON_REQUEST = True


def measure(tally: Tally, users: Users) -> Tensor:
    return (dot(tally.shown, users.hit) / users.k).where(users.truth_size[:, None] > 0, torch.nan)
