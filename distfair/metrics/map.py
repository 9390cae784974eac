"""How densely the user's held-out items fill the top of a list (mean average precision).

Σ precision at each hit ÷ min(k, truth size)
"""

from torch import Tensor

from distfair.engine.lists import Lists
from distfair.engine.users import Users

BETTER = "higher"
NEEDS = ("truth",)
CUTOFFS = True
ON_REQUEST = True


def measure_lists(lists: Lists, users: Users) -> Tensor:
    hits = lists.of(users.hit)
    precisions = hits * hits.cumsum(1) / lists.position
    # A running sum adds in one order, whatever the batch.
    return precisions.cumsum(1)[:, -1] / users.truth_size[lists.user].clamp(max=users.k)
