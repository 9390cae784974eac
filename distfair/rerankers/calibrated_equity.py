"""Equity, with each item's calibrated chance of being taken in place of its scaled score."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from distfair.engine.rounds import Rounds
from distfair.engine.users import Users
from distfair.rerankers import equity


@dataclass(frozen=True)
class CalibratedEquity:
    """Rotates a user's items from visit to visit, and most where the truth shows that their order matters least."""

    # By rank, [users, rounds, candidates]. It averages 1 in the unchanged lists, and is fitted before any list is made.
    worth: Callable[[Users, Rounds], Tensor] | None = None

    NEEDS = ("truth",)
    GOAL = "unfairness"
    REMEMBERS = True
    GRID = (0.02, 0.032, 0.05, 0.08, 0.125, 0.16, 0.2, 0.25, 0.32, 0.4, 0.5, 0.63, 0.8, 1.25, 2.0, 5.0)
    estimate_cost = staticmethod(equity.estimate_cost)

    @property
    def PRICED(self) -> bool:
        return self.worth is None

    def with_worth(self, worth: Callable[[Users, Rounds], Tensor]) -> "CalibratedEquity":
        return CalibratedEquity(worth)

    def lists(self, users: Users, rounds: Rounds, strength: float, received: Tensor) -> Tensor:
        return equity.lists_by(self._gains, users, rounds, strength, received)

    def _gains(self, users: Users, rounds: Rounds) -> tuple[Tensor, Tensor]:
        """All users have one scale of prices, so those whose lists matter least give up the most."""
        assert self.worth
        return self.worth(users, rounds), torch.ones_like(users.attention_scale) * users.discount.sum()


def configure() -> CalibratedEquity:
    return CalibratedEquity()
