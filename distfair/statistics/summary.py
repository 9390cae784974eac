"""Means, spreads and 95% intervals for each cell, segment and metric, from the sums that shards bring."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from scipy.special import stdtrit

from distfair.cells import CELL_COLUMNS, Cell
from distfair.storage.parquet import cell_table

# They need a rank for every candidate, which a re-ranker does not give.
WITHOUT_RERANKING = ("paper_unfairness", "paper_ndcg")
COLUMNS = [*CELL_COLUMNS, "segment", "metric", "mean", "std", "n", "ci_low", "ci_high"]


def cell_frame(cells: Sequence[Cell]) -> pl.DataFrame:
    return pl.DataFrame(cell_table(cells))


def summarise(moments: np.ndarray, cells: Sequence[Cell], segments: list[str], metrics: list[str]) -> pl.DataFrame:
    """`moments` is [segments, 3, metrics, cells]."""
    count, total, squares = moments.transpose(1, 3, 0, 2).reshape(3, -1)
    sizes, size_of_row = np.unique(count, return_inverse=True)
    sums = {
        "n": count.astype(np.int64),
        "total": total,
        "squares": squares,
        "t": stdtrit(sizes - 1, 0.975)[size_of_row],
    }
    rows = cell_frame(cells)
    for name, values in {"segment": segments, "metric": metrics}.items():
        rows = rows.join(pl.DataFrame({name: values}), how="cross", maintain_order="left_right")
    n, mean, margin = pl.col("n"), pl.col("mean"), pl.col("t") * pl.col("std") / pl.col("n").sqrt()
    return (
        rows.with_columns(**sums)
        .filter((pl.col("reranker") == "none") | ~pl.col("metric").is_in(WITHOUT_RERANKING))
        .with_columns(mean=pl.when(n > 0).then(pl.col("total") / n))
        .with_columns(std=pl.when(n > 1).then(((pl.col("squares") - n * mean**2) / (n - 1)).clip(0).sqrt()))
        .with_columns(ci_low=mean - margin, ci_high=mean + margin)
        .select(COLUMNS)
    )


def with_overall(
    summary: pl.DataFrame, cells: Sequence[Cell], values: dict[str, np.ndarray], users: int
) -> pl.DataFrame:
    """With rows for metrics that are taken across all lists, and so have no spread over users."""
    rows = (
        cell_frame(cells).with_columns(segment=pl.lit("all"), metric=pl.lit(name), mean=pl.Series(value).fill_nan(None))
        for name, value in values.items()
    )
    count = pl.when(pl.col("mean").is_null()).then(0).otherwise(users).cast(pl.Int64)
    return pl.concat([summary, *(frame.with_columns(n=count) for frame in rows)], how="diagonal")


def means(summary: pl.DataFrame, segment: str = "all") -> pl.DataFrame:
    """A row for each cell, and a column for each metric."""
    rows = summary.filter(pl.col("segment") == segment)
    return rows.pivot("metric", index=CELL_COLUMNS, values="mean", maintain_order=True)
