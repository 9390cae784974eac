"""How unequally attention is spread over items (expected exposure disparity).

Σ mean attention² (Diaz et al. 2020)
"""

from torch import Tensor

from distfair.core.arrays import squares
from distfair.core.tally import Tally
from distfair.core.users import Users

BETTER = "lower"


def measure(tally: Tally, users: Users) -> Tensor:
    return squares(tally.attention).where(users.count[:, None] > 0, float("nan"))
