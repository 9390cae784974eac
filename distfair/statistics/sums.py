"""Means and variances from the sums that shards return."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Sums:
    """Arrays of one shape, with cells on the last axis. Where too few users have a value, what follows is NaN."""

    n: np.ndarray
    total: np.ndarray
    squares: np.ndarray
    moves: np.ndarray  # squared differences from the first cell

    @classmethod
    def of(cls, moments: np.ndarray) -> "Sums":
        """From [..., MOMENTS, metrics, cells]."""
        return cls(*np.moveaxis(moments, -3, 0))

    def __getitem__(self, index: Any) -> "Sums":
        return Sums(*(part[index] for part in vars(self).values()))

    def __sub__(self, other: "Sums") -> "Sums":
        return Sums(*(ours - theirs for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    @property
    def unchanged(self) -> "Sums":
        return self[..., :1]

    @property
    def mean(self) -> np.ndarray:
        return divide(self.total, self.n)

    @property
    def variance(self) -> np.ndarray:
        return divide((self.squares - self.total * self.mean).clip(0), self.n - 1)

    @property
    def covariance(self) -> np.ndarray:
        """With the first cell. It is taken as 0 where the two are not defined for the same users."""
        first = self.unchanged
        of_moves = divide((self.moves - divide((self.total - first.total) ** 2, self.n)).clip(0), self.n - 1)
        return np.where(self.n == first.n, (self.variance + first.variance - of_moves) / 2, 0)


def divide(above: Any, below: Any) -> np.ndarray:
    """NaN where `below` is 0."""
    return above / np.where(below == 0, np.nan, below)
