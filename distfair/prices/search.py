"""What the searches for balance's and quota's prices share: a projected gradient descent on the dual.

Exposure answers to a price very differently for a large provider and a small one, so each price has its own step.
Lists jump as prices move, so a search starts with much jitter, which smooths them, and takes it away as it goes.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

# These were tuned together on Amazon Beauty, for the least duality gap after 40 and 60 passes.
MOMENTUM, LONGER, SHORTER = 0.45, 1.08, 1.5
FIRST_JITTER, LAST_JITTER = 0.8, 0.01


class Outcome(NamedTuple):
    """Of the lists that some prices make for some users."""

    exposure: np.ndarray  # each holder's share of all attention
    worth: float  # of a list, on average


class Trial(NamedTuple):
    prices: np.ndarray
    jitter: float
    outcome: Outcome


class Search(ABC):
    """For one cell. Whoever drives it measures `prices` at `jitter` and calls `observe`, until it is `done`."""

    def __init__(self, strength: float, holders: int) -> None:
        self.strength, self.prices, self.jitter = strength, np.zeros(holders), FIRST_JITTER
        self.best: Trial
        self.passes, self.done = 0, False

    def begin(self, unchanged: Outcome, rough: bool) -> None:
        """Turn to more users, from the best prices so far. A `rough` search only prepares the next one."""
        self.unchanged, self.rough, self.done = unchanged, rough, False
        self.steps, self.since_gain = 0, 0
        self.move, self.residual = np.zeros_like(self.prices), np.zeros_like(self.prices)
        self.damping = np.ones_like(self.prices)
        warm = self.passes > 0
        if warm:
            self.prices, self.jitter = self.best.prices, self.best.jitter
        self.best = Trial(np.zeros_like(self.prices), 0.0, unchanged)
        self.restart(warm)

    def adapt(self, residual: np.ndarray, longer: np.ndarray | float = LONGER) -> None:
        """Lengthen the steps of prices that still fall short, and shorten those of prices that went too far."""
        agreement = residual * self.residual
        self.damping *= np.where(agreement > 0, 1 / longer, np.where(agreement < 0, SHORTER, 1))
        self.damping.clip(1e-6, 1e6, out=self.damping)
        self.residual = residual

    @abstractmethod
    def restart(self, warm: bool) -> None:
        """Set the first prices to try."""

    @abstractmethod
    def observe(self, outcome: Outcome) -> None:
        """Keep the prices if they are the best yet, and set the next ones."""

    @abstractmethod
    def certificate(self) -> tuple[np.ndarray, float]:
        """Prices, and the least that any lists earn from them if they are as fair as the best ones.

        Such lists can be worth no more than the most that any lists have of worth + price, less that amount.
        """

    @abstractmethod
    def gain(self, outcome: Outcome, unchanged: Outcome) -> float:
        """How much fairer than the unchanged lists, in the measure that this search aims at."""
