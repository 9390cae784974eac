"""How popular the listed items are: the share of users who have them, on average."""

import numpy as np
from torch import Tensor

from distfair.engine.inputs import Catalogue
from distfair.engine.tally import Tally
from distfair.engine.users import Users

BETTER = "lower"
NEEDS = ("history",)


def measure(tally: Tally, users: Users) -> Tensor:
    return tally.mean_of(users.of_items(shares))


def shares(catalogue: Catalogue) -> np.ndarray:
    """Each item's share of users; NaN for all if there is no history."""
    if catalogue.popularity is None or not catalogue.popularity.any():
        return np.full(len(catalogue), np.nan, np.float32)
    return catalogue.popularity.astype(np.float32)
