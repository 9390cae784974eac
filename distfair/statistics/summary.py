"""Means, spreads and 95% intervals for each cell, segment and metric, from the sums that shards bring."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from distfair.cells import CELL_COLUMNS, Cell
from distfair.statistics.segments import Segments
from distfair.statistics.significance import t_quantile
from distfair.statistics.sums import Sums
from distfair.storage.parquet import cell_table

# They need a rank for every candidate, which a re-ranker does not give.
WITHOUT_RERANKING = ("paper_unfairness", "paper_ndcg")
KEY = [*CELL_COLUMNS, "segment", "metric"]


def cell_frame(cells: Sequence[Cell]) -> pl.DataFrame:
    return pl.DataFrame(cell_table(cells))


def long_table(
    cells: Sequence[Cell], segments: Sequence[str], metrics: Sequence[str], columns: Mapping[str, np.ndarray]
) -> pl.DataFrame:
    """A row for each cell, segment and metric, from arrays [segments, metrics, cells]. NaN becomes null."""
    cell, segment, metric = np.indices((len(cells), len(segments), len(metrics))).reshape(3, -1)
    rows = cell_frame(cells)[cell].hstack(
        [
            pl.Series("segment", segments, pl.String).gather(segment),
            pl.Series("metric", metrics, pl.String).gather(metric),
            *(pl.Series(name, array.transpose(2, 0, 1).ravel(), nan_to_null=True) for name, array in columns.items()),
        ]
    )
    reranked = np.array([each.reranker != "none" for each in cells])
    return rows.filter(~(reranked[cell] & np.isin(metrics, WITHOUT_RERANKING)[metric]))


def summarise(
    moments: np.ndarray, cells: Sequence[Cell], segments: Sequence[str], metrics: Sequence[str]
) -> pl.DataFrame:
    """`moments` is [segments, MOMENTS, metrics, cells]."""
    sums = Sums.of(moments)
    mean, std = sums.mean, np.sqrt(sums.variance)
    margin = t_quantile(sums.n - 1, 0.025) * std / np.sqrt(sums.n)
    columns = {"mean": mean, "std": std, "n": sums.n.astype(np.int64)}
    return long_table(cells, segments, metrics, columns | {"ci_low": mean - margin, "ci_high": mean + margin})


def summary_table(
    sums: np.ndarray,
    segments: Segments,
    cells: Sequence[Cell],
    metrics: Sequence[str],
    across_lists: Mapping[str, np.ndarray],
) -> pl.DataFrame:
    """summary.parquet, from the shards' sums and each cell's metrics across lists."""
    frames = [summarise(segments.by_segment(sums), cells, segments.names, metrics)]
    for name, values in across_lists.items():  # They have no spread over users.
        mean = values[None, None]
        users = np.where(np.isnan(mean), 0, segments.users["all"])
        frames.append(long_table(cells, ["all"], [name], {"mean": mean, "n": users}))
    return pl.concat(frames, how="diagonal")


def means(summary: pl.DataFrame, segment: str = "all") -> pl.DataFrame:
    """A row for each cell, and a column for each metric."""
    rows = summary.filter(pl.col("segment") == segment)
    return rows.pivot("metric", index=CELL_COLUMNS, values="mean", maintain_order=True)
