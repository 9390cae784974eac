"""The tests of `worse_by`, corrected for one another, and their results in words."""

import numpy as np
import polars as pl
from scipy.special import stdtrit

from distfair.cells import BASELINE, CELL_COLUMNS, Cell
from distfair.display.formats import number
from distfair.runs.run import cell_of
from distfair.runs.verdict import RuleResult
from distfair.statistics.segments import is_class
from distfair.statistics.significance import holm, p_above_zero
from distfair.statistics.sums import divide

# A segment is named ahead of all users if it got this many times as much worse. A class is seldom the cause.
STANDS_OUT, CLASS_STANDS_OUT = 1.5, 2


def place(cell: Cell, segment: str) -> str:
    users = f"{segment} users" if segment == "all" or is_class(segment) else f"users with {segment}"
    return f"for {users}" + ("" if cell == BASELINE else f" at {cell}")


def more_cells(count: int) -> str:
    return f" (and at {count:,} more setting{'s' * (count > 1)})" if count else ""


def _place(row: dict) -> str:
    return place(cell_of(row), row["segment"])


def tested(checks: pl.DataFrame, alpha: float) -> pl.DataFrame:
    """Adds Holm's `p`, whether the check `failed`, and the smallest `drop` that would have failed it.

    Where there is no variance to test with, size alone decides.
    """
    names = "worse", "variance", "freedom", "caution", "before", "limit"
    worse, variance, freedom, caution, before, limit = checks.select(names).to_numpy().T
    p = holm(caution * p_above_zero(worse, variance, freedom))
    critical = stdtrit(freedom, 1 - alpha / caution / max(np.count_nonzero(~np.isnan(p)), 1))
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
    cells = failed.unique(["metric", "segment", *CELL_COLUMNS], keep="first", maintain_order=True)
    rows = cells.group_by("metric", "segment", maintain_order=True).agg(pl.all().first(), cells=pl.len()).to_dicts()
    rows.sort(key=lambda row: (row["rule"], -_prominence(row)))
    return list(map(_in_words, rows))


def _prominence(row: dict) -> float:
    if row["segment"] == "all":
        return row["worsening"]
    return row["worsening"] / (CLASS_STANDS_OUT if is_class(row["segment"]) else STANDS_OUT)


def _in_words(row: dict) -> str:
    since = f" since {row['since']}, in a slow slide" if row["since"] else ""
    p = "" if row["p"] is None else ", p < 0.001" if row["p"] < 0.001 else f", p = {row['p']:.3f}"
    figures = f"{number(row['before'])} to {number(row['after'])}{since}, {row['worsening']:.1%} worse{p}"
    others = more_cells(row["cells"] - 1)
    return f"{row['metric']} {_place(row)}: {figures}{others}"


def fill_in(result: RuleResult, checks: pl.DataFrame) -> None:
    """From one rule's checks."""
    against_baseline = checks.filter(pl.col("since").is_null())
    if against_baseline.is_empty():
        return
    failed = checks.filter("failed")
    shown = (against_baseline if failed.is_empty() else failed).row(0, named=True)
    if result.passed:
        result.place, result.before, result.after = _place(shown), shown["before"], shown["after"]
        result.change, result.passed = shown["change"], failed.is_empty()
    by_drop = against_baseline.sort("drop", maintain_order=True)
    result.smallest_drop, result.weakest_drop = by_drop["drop"][0], by_drop["drop"][-1]
    result.weakest_place = _place(by_drop.row(-1, named=True))
