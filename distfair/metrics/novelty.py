"""How little known the listed items are, in bits.

mean −log2 of each listed item's share of users. An item that nobody has counts as the rarest that somebody has.
"""

import numpy as np
from torch import Tensor

from distfair.engine.inputs import Catalogue
from distfair.engine.tally import Tally
from distfair.engine.users import Users
from distfair.metrics import popularity

BETTER = "higher"
NEEDS = ("history",)
ON_REQUEST = True


def measure(tally: Tally, users: Users) -> Tensor:
    return tally.mean_of(users.of_items(self_information))


def self_information(catalogue: Catalogue) -> np.ndarray:
    shares = popularity.shares(catalogue)
    return -np.log2(np.maximum(shares, shares[shares > 0].min(initial=1)))
