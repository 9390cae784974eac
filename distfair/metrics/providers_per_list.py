"""Distinct providers in a list: APCR as a count, easier to read when there are thousands."""

from torch import Tensor

from distfair.engine.tally import Tally
from distfair.engine.users import Users

BETTER = "higher"
NEEDS = ("providers",)
ORDER = 6


def measure(tally: Tally, users: Users) -> Tensor:
    return tally.providers if users.providers.count else tally.providers * float("nan")
