"""Personalised fairness-aware re-ranking (Liu and Burke 2018).

As FAR, with `lambda · tau`: users whose history spans more providers get a larger bonus.
"""

from torch import Tensor

from distfair.engine.users import Users


def bonus(users: Users, lambdas: Tensor) -> Tensor:
    return lambdas * users.tau[:, None]
