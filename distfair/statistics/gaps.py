"""gaps.parquet: how each segment fares against everyone else."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from distfair.cells import Cell
from distfair.statistics.segments import Segments
from distfair.statistics.significance import beyond_rounding, corrected_table, p_two_sided, t_quantile
from distfair.statistics.summary import WITHOUT_RERANKING, long_table
from distfair.statistics.sums import Sums, divide


def gaps_table(
    moments: np.ndarray, segments: Segments, cells: Sequence[Cell], metrics: Sequence[str], accuracy_metric: str
) -> pl.DataFrame:
    """`moments` has these cells alone. `p` is two-sided, and corrected for the whole table."""
    sums = Sums.of(segments.by_segment(moments))
    own, rest = sums[1:], sums[:1] - sums[1:]
    gap, freedom = beyond_rounding(own.mean, rest.mean), np.minimum(own.n, rest.n) - 1
    # Welch's test finds false gaps when hits are rare: a small segment without any has no variance. The pooled
    # variance does not fail there, but does when spreads really differ. The larger of the two holds in both cases.
    welch = divide(own.variance, own.n) + divide(rest.variance, rest.n)
    squares = own.variance * (own.n - 1) + rest.variance * (rest.n - 1)
    variance = np.maximum(welch, divide(squares, sums.n[:1] - 2) * (divide(1, own.n) + divide(1, rest.n)))
    margin = t_quantile(freedom, 0.025) * np.sqrt(variance)
    columns = {
        "n": own.n.astype(np.int64),
        "mean": own.mean,
        "others": rest.mean,
        "gap": gap,
        "gap_low": gap - margin,
        "gap_high": gap + margin,
        "ratio": divide(own.mean, rest.mean),
        "p": p_two_sided(gap, variance, freedom),
        "adjusted_gap": _within_classes(moments, segments),
    }
    # "Everyone else" must not be a few people either.
    least = max(segments.min_size, 1)
    shown = [name for name, users in segments.users.items() if segments.users["all"] - users >= least]
    rows = long_table(cells, segments.names[1:], metrics, columns).drop_nulls("gap")
    rows = rows.filter(pl.col("segment").is_in(shown), ~pl.col("metric").is_in(WITHOUT_RERANKING))
    return corrected_table(rows, accuracy_metric)


def _within_classes(moments: np.ndarray, segments: Segments) -> np.ndarray:
    """The gaps within each class, weighted by the segment's users there. A class itself has none."""
    everyone, own = map(Sums.of, segments.by_class(moments))
    gaps = own.mean - (everyone - own).mean
    weights = np.where(np.isnan(gaps), 0, own.n)
    adjusted = divide(np.nansum(gaps * weights, 1), weights.sum(1))
    classes = np.full((len(segments.names) - 1 - len(adjusted), *adjusted.shape[1:]), np.nan)
    return np.concatenate([classes, adjusted])
