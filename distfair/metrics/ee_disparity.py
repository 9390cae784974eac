"""How unequally attention is spread over items (expected exposure disparity).

Σ mean attention² (Diaz et al. 2020)
"""

from torch import Tensor

from distfair.compute.sums import squares
from distfair.engine.tally import Tally
from distfair.engine.users import Users

BETTER = "lower"


def measure(tally: Tally, users: Users) -> Tensor:
    return squares(tally.attention).where(tally.has_list, float("nan"))
