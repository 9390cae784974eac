"""How often a list holds at least one of the user's held-out items."""

import torch
from torch import Tensor

from distfair.engine.lists import Lists
from distfair.engine.users import Users

BETTER = "higher"
NEEDS = ("truth",)
CUTOFFS = True
ON_REQUEST = True


def measure_lists(lists: Lists, users: Users) -> Tensor:
    return lists.of(users.hit).amax(1).where(users.truth_size[lists.user] > 0, torch.nan)
