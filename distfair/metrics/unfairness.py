"""The share of attention that went to the wrong item, given each candidate's relevance.

½ Σ |mean attention received − relevance| (Biega et al. 2018)
"""

from torch import Tensor

from distfair.compute.arrays import distance
from distfair.engine.tally import Tally
from distfair.engine.users import Users

BETTER = "lower"


def measure(tally: Tally, users: Users) -> Tensor:
    return (distance(tally.attention, users.relevance) / 2).where(users.count[:, None] > 0, float("nan"))
