"""Lifts items from providers that the list does not hold yet, and more so for users who like variety.

Personalised FAR (Liu and Burke 2018): the bonus has `lambda · tau`, the entropy of the history's providers.
"""

from torch import Tensor

from distfair.engine.users import Users

NEEDS = ("history",)
GOAL = "apcr"
EXPORTABLE = True
DEFAULT_SWEEP = "auto"
ORDER = 2


def bonus(users: Users, lambdas: Tensor) -> Tensor:
    return lambdas * users.tau[:, None]
