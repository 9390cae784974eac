"""What the re-rankers share whose lists come from prices that are fitted over all users."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from distfair.engine.inputs import Plan

MOST_REACH = 10_000


@dataclass(frozen=True)
class Priced:
    """Only holds options. `prices.fitting` replaces it in the plan by a re-ranker that makes lists."""

    reach: int | None = None  # items beyond the candidates that it may list; if None, 100 where the model allows

    PRICED = True
    EXPORTABLE = True
    ASSUMES = "Future users are like these, and the model stays the same."

    def __post_init__(self) -> None:
        if self.reach is not None and (type(self.reach) is not int or not 0 <= self.reach <= MOST_REACH):
            raise ValueError(f"reach is {self.reach!r}; give a number of items from 0 to {MOST_REACH:,}.")

    @property
    def holders(self) -> Literal["providers", "items"] | list[str]:
        """Who gets a price: each provider, each item, or these groups."""
        return "providers"

    def bounds(self, shares: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray] | None:
        """Each holder's floor and cap, or None to lower their Gini. `shares` are of demand, catalogue and equal."""
        return None

    def estimate_cost(self, plan: Plan) -> float:
        return (plan.candidates + (self.reach or 0)) * (4 + plan.k / 10)
