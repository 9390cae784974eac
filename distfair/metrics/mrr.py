"""How early the first of the user's held-out items comes (mean reciprocal rank).

1 ÷ the first hit's position, or 0
"""

import torch
from torch import Tensor

from distfair.engine.lists import Lists
from distfair.engine.users import Users

BETTER = "higher"
NEEDS = ("truth",)
CUTOFFS = True
ON_REQUEST = True


def measure_lists(lists: Lists, users: Users) -> Tensor:
    return (lists.of(users.hit) / lists.position).amax(1).where(users.truth_size[lists.user] > 0, torch.nan)
