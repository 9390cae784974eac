"""Differences measured on the same users."""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csc_array
from scipy.special import stdtr, stdtrit

from distfair.data.ids import places
from distfair.runs.record import Record

BLOCK_VALUES = 2**16


class Paired(NamedTuple):
    """Each is [segments, columns]. NaN where too few users have both values."""

    n: np.ndarray
    before: np.ndarray
    after: np.ndarray
    change: np.ndarray  # relative to `before`
    change_low: np.ndarray  # its 95% interval
    change_high: np.ndarray
    p_fell: np.ndarray  # one-sided, by Student's t
    p_rose: np.ndarray


def paired(before: np.ndarray, after: np.ndarray, members: csc_array) -> Paired:
    """Both are [users, columns], with NaN where undefined. `members` marks [segments, users]."""
    sums, step = np.zeros((6, members.shape[0], before.shape[1])), max(256, BLOCK_VALUES // before.shape[1])
    for first in range(0, len(before), step):
        block = slice(first, first + step)
        gap, marks = np.subtract(after[block], before[block], dtype=float), members[:, block]
        both = ~np.isnan(gap)
        base, gap = np.where(both, before[block], np.float64(0)), np.where(both, gap, 0)
        for total, terms in zip(sums, (both, base, gap, base * base, base * gap, gap * gap), strict=True):
            total += marks @ terms
    n, base, gap, base_squares, products, gap_squares = sums

    def error_of_mean(squared_deviations: np.ndarray) -> np.ndarray:
        return np.sqrt(squared_deviations.clip(0) / (n - 1) / n)

    with np.errstate(divide="ignore", invalid="ignore"):
        old, moved = base / n, gap / n
        ratio = np.where(moved == 0, 0, moved / old)
        change = np.where(old < 0, -ratio, ratio)
        # The delta method for a ratio of means.
        spread = error_of_mean(gap_squares - 2 * ratio * products + ratio**2 * base_squares)
        margin = stdtrit(n - 1, 0.975) * spread / abs(old)
        t = np.where((moved == 0) & (n > 1), 0, moved / error_of_mean(gap_squares - gap * moved))
    interval = change - margin, change + margin
    return Paired(n.astype(np.int64), old, old + moved, change, *interval, stdtr(n - 1, t), stdtr(n - 1, -t))


def members(population: pl.DataFrame, record: Record) -> csc_array:
    """Marks the users of each of the run's segments."""
    labels = [population["class"], *(f"{name}=" + population[name] for name in record.attributes)]
    segment = np.stack([np.zeros(len(population), int), *(places(each, pl.Series(record.segments)) for each in labels)])
    user = np.broadcast_to(np.arange(len(population)), segment.shape)[segment >= 0]
    return csc_array((np.ones(len(user)), (segment[segment >= 0], user)), (len(record.segments), len(population)))
