"""The test of a difference between two means, and the correction for making many tests."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import stdtr, stdtrit

from distfair.statistics.sums import divide

SIGNIFICANT = 0.05
# Users' values are float32, so means that are relatively closer than this are the same.
ROUNDING = 1e-6


@dataclass(frozen=True)
class Difference:
    """Two means with their sampling variances and covariance. The arrays broadcast; NaN is unknown."""

    before: np.ndarray
    after: np.ndarray
    before_variance: np.ndarray
    after_variance: np.ndarray
    covariance: np.ndarray
    freedom: np.ndarray  # degrees of it, for Student's t

    @property
    def variance(self) -> np.ndarray:
        return (self.before_variance + self.after_variance - 2 * self.covariance).clip(0)

    def relative(self) -> dict[str, np.ndarray]:
        """`before`, `after`, and the relative change with its 95% interval (the delta method for a ratio)."""
        change = np.where(self.after == self.before, 0, divide(self.after - self.before, abs(self.before)))
        ratio = divide(self.after, self.before)
        variance = (self.after_variance + ratio**2 * self.before_variance - 2 * ratio * self.covariance).clip(0)
        margin = t_quantile(self.freedom, 0.025) * divide(np.sqrt(variance), abs(self.before))
        figures = np.broadcast_arrays(self.before, self.after, change, change - margin, change + margin)
        return dict(zip(("before", "after", "change", "change_low", "change_high"), figures, strict=True))


def beyond_rounding(after: np.ndarray, before: np.ndarray) -> np.ndarray:
    """Their difference. Rounding can be steady enough to look significant, so it counts as none."""
    return np.where(abs(after - before) <= ROUNDING * abs(before), 0, after - before)


def t_quantile(freedom: np.ndarray, tail: float) -> np.ndarray:
    """The value that Student's t exceeds with chance `tail`. It is slow, and most rows share their freedom."""
    distinct, place = np.unique(freedom, return_inverse=True)
    return stdtrit(distinct, 1 - tail)[place].reshape(np.shape(freedom))


def p_above_zero(difference: np.ndarray, variance: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """One-sided. Without any variance, a difference is certain and its absence is no evidence."""
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.where((difference == 0) & (variance == 0), 0, difference / np.sqrt(variance))
    return stdtr(freedom, -t)


def p_two_sided(difference: np.ndarray, variance: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    return 2 * p_above_zero(abs(difference), variance, freedom)


def holm(p_values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Holm's correction for the number of comparisons, with his optional weights. NaN stays NaN, and is not counted."""
    weights = np.ones(len(p_values)) if weights is None else weights
    order = np.argsort(p_values / weights)[: np.count_nonzero(~np.isnan(p_values))]
    remaining = weights[order][::-1].cumsum()[::-1]
    corrected = np.full(len(p_values), np.nan)
    corrected[order] = np.maximum.accumulate(p_values[order] / weights[order] * remaining).clip(max=1)
    return corrected


def corrected_table(rows: pl.DataFrame, accuracy_metric: str) -> pl.DataFrame:
    """Corrects `p` for all the rows, so that the chance of any false finding in the table is at most that of one test.

    Equal weights would let thousands of settings drown the question that comes first. So half of the weight goes to
    the unchanged lists' accuracy for all users, a quarter to their other metrics and to their accuracy by segment, and
    a quarter to the rest.
    """
    is_accuracy = pl.col("metric").str.split("@").list.first() == accuracy_metric
    is_unchanged = (pl.col("noise") == "none") & (pl.col("reranker") == "none")
    tier = is_unchanged * (is_accuracy.cast(pl.Int8) + (pl.col("segment") == "all"))
    tiers, p = rows.select(tier).to_series().to_numpy(), rows["p"].to_numpy()
    sizes = np.bincount(tiers[~np.isnan(p)], minlength=3).clip(1)
    return rows.with_columns(pl.Series("p", holm(p, (np.array([1, 1, 2]) / sizes)[tiers]), nan_to_null=True))
