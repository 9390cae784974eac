"""Fairness-aware re-ranking (Liu and Burke 2018).

The next item maximises `p + lambda · Σ P(d)`, over its providers d that the list does not yet cover.
"""

from torch import Tensor

from distfair.engine.users import Users


def bonus(users: Users, lambdas: Tensor) -> Tensor:
    return lambdas.expand(len(users), -1)
