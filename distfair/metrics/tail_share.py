"""The share of a list that goes to items outside the most popular fifth of the catalogue."""

import math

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
    return tally.mean_of(users.of_items(in_tail))


def in_tail(catalogue: Catalogue) -> np.ndarray:
    """1 or 0. Items that tie at the edge share the head's last places, so that their order does not matter."""
    shares, head = popularity.shares(catalogue), math.ceil(len(catalogue) / 5)
    if np.isnan(shares).any():
        return shares
    edge = np.partition(shares, -head)[-head]
    places_left = head - (shares > edge).sum()
    return np.where(shares == edge, 1 - places_left / (shares == edge).sum(), shares < edge).astype(np.float32)
