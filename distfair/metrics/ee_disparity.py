"""How unequally attention is spread over items (expected exposure disparity).

Σ mean attention² (Diaz et al. 2020)
"""

from torch import Tensor

from distfair.compute.arrays import squares
from distfair.engine.tally import Tally
from distfair.engine.users import Users

BETTER = "lower"


def measure(tally: Tally, users: Users) -> Tensor:
    return squares(tally.attention).where(users.count[:, None] > 0, float("nan"))
