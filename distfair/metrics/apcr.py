"""The share of all providers that a list covers.

distinct providers in the list ÷ |D| (Liu and Burke 2018)
"""

from torch import Tensor

from distfair.engine.tally import Tally
from distfair.engine.users import Users

BETTER = "higher"
NEEDS = ("providers",)
ORDER = 5


def measure(tally: Tally, users: Users) -> Tensor:
    return tally.providers / users.providers.count
