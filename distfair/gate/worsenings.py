"""The tests of `worse_by`, corrected for one another, and their results in words."""

import numpy as np
import polars as pl

from distfair.display.formats import number
from distfair.runs.run import cell_of
from distfair.runs.verdict import RuleResult
from distfair.statistics.significance import holm, p_above_zero, t_quantile
from distfair.statistics.sums import divide

# A segment is named ahead of all users only if it got this many times as much worse.
STANDS_OUT = 1.5


def place(row: dict) -> str:
    return f"at {cell_of(row)}, for {row['segment']}"


def tested(checks: pl.DataFrame, alpha: float) -> pl.DataFrame:
    """Adds Holm's `p`, whether the check `failed`, and the smallest `drop` that would have failed it.

    Where there is no variance to test with, size alone decides.
    """
    worse, variance, freedom, before, limit = (
        checks.select("worse", "variance", "freedom", "before", "limit").to_numpy().T
    )
    p = holm(p_above_zero(worse, variance, freedom))
    critical = t_quantile(freedom, alpha / max(np.count_nonzero(~np.isnan(p)), 1))
    return checks.with_columns(
        p=pl.Series(p, nan_to_null=True),
        failed=pl.Series(checks["worsening"].to_numpy() > limit) & pl.Series(~(p > alpha)),
        drop=np.fmax(limit, divide(critical * np.sqrt(variance), abs(before))),
    )


def failures(checks: pl.DataFrame) -> list[str]:
    """A line for each metric and segment, the likeliest cause first. Cells move together, so one speaks for all."""
    failed = checks.filter("failed")
    # What is worse than last night is worse than long ago too, which is no slow slide.
    failed = failed.filter(pl.col("since").is_null() | pl.col("since").is_not_null().all().over("metric"))
    size = pl.col("worsening") * pl.when(segment="all").then(STANDS_OUT).otherwise(1)
    groups = failed.unique(
        ["metric", "segment", "noise", "scale", "reranker", "lambda"], keep="first", maintain_order=True
    )
    rows = groups.group_by("metric", "segment", maintain_order=True).agg(pl.all().first(), cells=pl.len())
    return [_in_words(row) for row in rows.sort("rule", -size, maintain_order=True).iter_rows(named=True)]


def _in_words(row: dict) -> str:
    since = f" since {row['since']}, in a slow slide" if row["since"] else ""
    p = "" if row["p"] is None else ", p < 0.001" if row["p"] < 0.001 else f", p = {row['p']:.3f}"
    figures = f"{number(row['before'])} to {number(row['after'])}{since}, {row['worsening']:.1%} worse{p}"
    others = f" (and in {row['cells'] - 1:,} more of the cells)" if row["cells"] > 1 else ""
    return f"{row['metric']} {place(row)}: {figures}{others}"


def fill_in(result: RuleResult, checks: pl.DataFrame) -> None:
    """From one rule's checks."""
    against_baseline = checks.filter(pl.col("since").is_null())
    if against_baseline.is_empty():
        return
    failed = checks.filter("failed")
    shown = (against_baseline if failed.is_empty() else failed).row(0, named=True)
    if result.passed:
        result.place, result.before, result.after = place(shown), shown["before"], shown["after"]
        result.change, result.passed = shown["change"], failed.is_empty()
    by_drop = against_baseline.sort("drop", maintain_order=True)
    result.smallest_drop, result.weakest_drop = by_drop["drop"][0], by_drop["drop"][-1]
    result.weakest_place = place(by_drop.row(-1, named=True))
