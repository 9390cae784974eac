"""Lifts items from providers that the list does not hold yet.

Fairness-aware re-ranking (Liu and Burke 2018): the next item maximises `p + lambda · Σ P(d)`, over those providers d.
"""

from torch import Tensor

from distfair.engine.users import Users

GOAL = "apcr"
EXPORTABLE = True
DEFAULT_SWEEP = "auto"
ORDER = 1


def bonus(users: Users, lambdas: Tensor) -> Tensor:
    return lambdas.expand(len(users), -1)
