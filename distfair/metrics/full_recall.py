"""The share of all the user's held-out items that a list finds.

hits@k ÷ truth size, as in trec_eval and ranx
"""

from torch import Tensor

from distfair.compute.sums import dot
from distfair.engine.tally import Tally
from distfair.engine.users import Users

BETTER = "higher"
NEEDS = ("truth",)
CUTOFFS = True
ON_REQUEST = True


def measure(tally: Tally, users: Users) -> Tensor:
    return dot(tally.shown, users.hit) / users.truth_size[:, None]
