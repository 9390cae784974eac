"""The share of attention that went to the wrong item, given each candidate's relevance.

½ Σ |mean attention received − relevance| (Biega et al. 2018)
"""

from torch import Tensor

from distfair.compute.sums import distance
from distfair.engine.tally import Tally
from distfair.engine.users import Users

BETTER = "lower"
NEEDS = ("scores",)
ORDER = 4


def measure(tally: Tally, users: Users) -> Tensor:
    return (distance(tally.attention, users.relevance) / 2).where(tally.has_list, float("nan"))
