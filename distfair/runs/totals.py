"""Sums over shards: all that the tables need, in space that does not grow with users.

Every sum is exact, so neither the order in which shards arrive nor where they are merged can change a bit of it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from distfair.engine.exposure import Exposure
from distfair.engine.moments import Moments

# A moment is split into a coarse part, which float64 adds exactly, and a whole number of fine steps.
COARSE, FINE = 2.0**-10, 2.0**-52


@dataclass(frozen=True)
class Totals:
    coarse: np.ndarray
    fine: np.ndarray
    exposure: Exposure | None = None
    groups: np.ndarray | None = None  # the sums for groups of providers

    @classmethod
    def of_shard(cls, moments: Moments, rows: int, exposure: Exposure | None, groups: np.ndarray | None = None) -> Self:
        sums = np.zeros((rows, *moments.sums.shape[1:]))
        sums[moments.segments] = moments.sums
        coarse = np.round(sums / COARSE) * COARSE
        return cls(coarse, np.round((sums - coarse) / FINE).astype(np.int64), exposure, groups)

    def add(self, other: "Totals") -> "Totals":
        exposure = self.exposure and other.exposure and self.exposure.merged(other.exposure)
        groups = None if self.groups is None else self.groups + other.groups
        return Totals(self.coarse + other.coarse, self.fine + other.fine, exposure, groups)

    @property
    def moments(self) -> np.ndarray:
        """[rows, MOMENTS, metrics, cells]."""
        return self.coarse + self.fine * FINE

    def arrays(self) -> dict[str, np.ndarray]:
        groups = {} if self.groups is None else {"groups": self.groups}
        return {
            "coarse": self.coarse,
            "fine": self.fine,
            **(self.exposure._asdict() if self.exposure else {}),
            **groups,
        }

    @classmethod
    def of_arrays(cls, arrays: dict[str, np.ndarray]) -> Self:
        exposure = Exposure(arrays["items"], arrays["sums"]) if "sums" in arrays else None
        return cls(arrays["coarse"], arrays["fine"], exposure, arrays.get("groups"))
