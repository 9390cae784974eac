"""Keeps providers' shares of all users' exposure within bounds, at the least loss of worth.

Lambda is the part of the way from today's shares to the quota's. The package `prices` fits the prices that do so.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, Literal

import numpy as np

from distfair.engine.priced import Priced


@dataclass(frozen=True)
class Quota(Priced):
    """Keeps providers' shares of attention within the bounds that you set, at the least cost."""

    floors: Mapping[str, float] = field(default_factory=dict)
    caps: Mapping[str, float] = field(default_factory=dict)
    each: float | None = None
    of: Literal["demand", "catalogue", "equal"] | None = None

    DEFAULT_STRENGTH = 1.0
    STRONGEST = 1.0
    GRID = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)

    def __post_init__(self) -> None:
        super().__post_init__()
        for key, bounds in (("floors", self.floors), ("caps", self.caps)):
            if not isinstance(bounds, Mapping) or not all(map(_is_share, bounds.values())):
                raise ValueError(f"{key} is {bounds!r}; give groups shares from 0 to 1, as in {{tier=small: 0.2}}.")
        if (self.each is None) != bool(self.floors or self.caps):
            raise ValueError("give either `floors` and `caps` for groups, or `each` for every provider.")
        if self.each is not None and not _is_share(self.each):
            raise ValueError(f"each is {self.each!r}; give a share from 0 to 1.")
        if self.of not in (("demand", "catalogue", "equal") if self.each is not None else (None,)):
            raise ValueError("`each` and `of` go together, and `of` is demand, catalogue or equal.")
        for group, floor in self.floors.items():
            if floor > self.caps.get(group, 1):
                raise ValueError(f"the floor of {group} is above its cap; lower it.")

    @property
    def NEEDS(self) -> tuple[str, ...]:
        return ("providers", "truth") if self.of == "demand" else ("providers",)

    @property
    def holders(self) -> Literal["providers"] | list[str]:
        return sorted({*self.floors, *self.caps}, key=str) or "providers"

    def bounds(self, shares: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        if self.each is not None:
            due = shares[str(self.of)]
            return self.each * due, np.ones(len(due))
        floors = [self.floors.get(group, 0) for group in self.holders]
        return np.array(floors, float), np.array([self.caps.get(group, 1) for group in self.holders], float)


def _is_share(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) <= 1


configure = Quota
