"""Differences measured on the same users."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import stdtr, stdtrit


class Paired(NamedTuple):
    """A value for each column compared. NaN where too few users have both values."""

    n: np.ndarray
    before: np.ndarray
    after: np.ndarray
    change: np.ndarray  # relative to `before`
    change_low: np.ndarray  # its 95% interval
    change_high: np.ndarray
    p_fell: np.ndarray  # one-sided, by Student's t
    p_rose: np.ndarray


def paired(before: np.ndarray, after: np.ndarray) -> Paired:
    """Both are [users, columns], with NaN where undefined."""
    both = ~(np.isnan(before) | np.isnan(after))
    before, after, n = np.where(both, before, 0).astype(float), np.where(both, after, 0).astype(float), both.sum(0)

    def error_of_mean(values: np.ndarray) -> np.ndarray:
        return np.sqrt(((values - values.sum(0) / n) ** 2 * both).sum(0) / (n - 1) / n)

    with np.errstate(divide="ignore", invalid="ignore"):
        old, new = before.sum(0) / n, after.sum(0) / n
        same = (new == old) & (n > 1)
        change = np.where(new == old, 0, (new - old) / abs(old))
        # The delta method for a ratio of means.
        margin = stdtrit(n - 1, 0.975) * error_of_mean(after - np.where(same, 1, new / old) * before) / abs(old)
        t = np.where(same, 0, (new - old) / error_of_mean(after - before))
    return Paired(n, old, new, change, change - margin, change + margin, stdtr(n - 1, t), stdtr(n - 1, -t))


def members(population: pl.DataFrame, segment: str, attributes: list[str]) -> np.ndarray:
    """Marks the users of a segment."""
    if segment == "all":
        return np.ones(len(population), bool)
    column = max((name for name in attributes if segment.startswith(f"{name}=")), key=len, default="class")
    return population[column].eq_missing(segment.removeprefix(f"{column}=")).to_numpy()
