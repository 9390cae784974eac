"""Differences between runs, for every cell, segment and metric.

A difference is the mean over all of the new run's users minus the mean over all of the base's. Users who are in both
only make it more precise: variance = s1²/n1 + s2²/n2 − 2 · shared · covariance / (n1 · n2).
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from distfair.cells import BASELINE, Cell
from distfair.errors import InputError
from distfair.runs.record import Record
from distfair.runs.run import Run, is_cell
from distfair.statistics.segments import is_class
from distfair.statistics.shared_users import SharedUsers, verified
from distfair.statistics.significance import Difference, beyond_rounding, corrected_table, p_above_zero
from distfair.statistics.summary import KEY, long_table
from distfair.statistics.sums import divide

# What `evaluate.relevance` defines.
OF_RELEVANCE = ("unfairness",)


def is_first_release(record: Record) -> bool:
    """Version 0.1.0 recorded no night. Its classes counted the truth as well as the history."""
    return record.night is None


def other_definitions(base: Record, new: Record) -> dict[str, str]:
    """The settings that make the two runs' metrics mean different things, each with its values in words."""
    free = {"split"} if is_first_release(base) or is_first_release(new) else set()
    if "audit" in (base.kind, new.kind):  # A log has as many lists as were served.
        free |= {"rounds", "candidates", *(["k"] if base.kind == new.kind else [])}
    theirs = base.definitions.model_dump()
    differing = {key: ours for key, ours in new.definitions if theirs[key] != ours and key not in free}
    return {key: f"{key} {theirs[key]}, not {ours}" for key, ours in differing.items()}


def require_same_definitions(base: Run, new: Record, but_for: Iterable[str] = ()) -> None:
    if changed := [text for key, text in other_definitions(base.record, new).items() if key not in but_for]:
        raise InputError(
            f"{base.folder}: has {'; '.join(changed)}, so its metrics mean something else."
            " Use the same settings, or give the job a new name to start a new series."
        )


def verified_summary(run: Run) -> pl.DataFrame:
    return pl.read_parquet(verified(run, "summary.parquet"))


class Comparison:
    def __init__(self, base: Run, new: Run) -> None:
        for run in (base, new):
            if run.record.kind == "models":
                raise InputError(f"{run.folder}: holds several models. Give the folders under its models/ instead.")
        # Different kinds of model rightly turn scores into relevance in different ways.
        require_same_definitions(base, new.record, but_for=["relevance"])
        self.base, self.new = base, new
        self.has_classes = is_first_release(base.record) == is_first_release(new.record)
        left_out = OF_RELEVANCE if "relevance" in other_definitions(base.record, new.record) else ()
        cells, segments = set(base.record.cells), set(base.record.segments)
        self.cells = [cell for cell in new.record.cells if cell in cells]
        self.metrics = [name for name in new.record.metrics if name in base.record.metrics and name not in left_out]
        self.segments = [
            name for name in new.record.segments if name in segments and (self.has_classes or not is_class(name))
        ]
        self.summaries = [verified_summary(run) for run in (base, new)]
        self.notes = [f"The runs differ in relevance, so {name} is not compared." for name in left_out]
        if not self.has_classes:
            self.notes.append("One run is from an earlier release, which defined classes otherwise: they are left out.")
        if base.record.data.truth_is_clicks != new.record.data.truth_is_clicks:
            self.notes.append("Only one run's truth is its log's own clicks, so their accuracy is not comparable.")
        before, after = base.record.definitions.k, new.record.definitions.k
        if before != after:
            self.notes.append(f"The longest list had {before} items, and now has {after}.")

    @cached_property
    def shared_users(self) -> SharedUsers:
        return SharedUsers(self.base, self.new, self.segments)

    def differences(self, metrics: Iterable[str], cells: Sequence[Cell] | None = None) -> pl.DataFrame:
        """`worsening` is the relative change for the worse, and `p_worse` its uncorrected one-sided p.

        `worse` is that change in the metric's own units, with its `variance` and its degrees of `freedom`. Metrics
        across lists have no value for each user, and so no test.
        """
        return pl.concat([self._differences(metric, self.cells if cells is None else cells) for metric in metrics])

    def _differences(self, metric: str, cells: Sequence[Cell]) -> pl.DataFrame:
        facts, rows = self.new.record.metrics[metric], self._means(metric, cells)
        names = "mean", "mean_new", "std", "std_new", "n", "n_new", "correlation", "shared"
        before, after, std1, std2, n1, n2, correlation, shared = rows.select(names).cast(pl.Float64).to_numpy().T
        variance1, variance2 = divide(std1**2, n1), divide(std2**2, n2)
        welch = divide((variance1 + variance2) ** 2, divide(variance1**2, n1 - 1) + divide(variance2**2, n2 - 1))
        freedom = np.where((shared > 1) | np.isnan(welch), np.minimum(n1, n2) - 1, welch)
        covariance = correlation * np.sqrt(variance1 * variance2)
        difference = Difference(before, after, variance1, variance2, covariance, freedom)
        moved = beyond_rounding(after, before)
        worse = -moved if facts.better == "higher" else moved
        with np.errstate(divide="ignore", invalid="ignore"):
            worsening = np.where(worse == 0, 0, worse / abs(before))
        columns = difference.relative() | {
            "worsening": worsening,
            "worse": worse,
            "variance": difference.variance,
            "freedom": freedom,
            "p_worse": p_above_zero(worse, difference.variance, freedom),
        }
        figures = (pl.Series(name, values, nan_to_null=True) for name, values in columns.items())
        return rows.select(*KEY, pl.col("n_new").alias("n"), pl.col("n").alias("n_before"), *figures)

    def _means(self, metric: str, cells: Sequence[Cell]) -> pl.DataFrame:
        """Both runs' rows of the summary, beside what their shared users tell."""
        if self.new.record.metrics[metric].per_user:
            segments, (correlation, shared) = self.segments, self.shared_users.overlap(metric, cells)
        else:
            segments, (correlation, shared) = ["all"], np.zeros((2, 1, len(cells)))
        rows = long_table(cells, segments, [metric], {"correlation": correlation[:, None], "shared": shared[:, None]})
        for summary in self.summaries:
            figures = summary.filter(metric=metric).select(*KEY, "mean", "std", "n")
            rows = rows.join(figures, on=KEY, nulls_equal=True, maintain_order="left", suffix="_new")
        return rows

    @cached_property
    def uncorrected(self) -> pl.DataFrame:
        """Every difference, with its own two-sided `p`."""
        rows = self.differences(self.metrics).drop_nulls("worsening")
        two_sided = 2 * pl.min_horizontal("p_worse", 1 - pl.col("p_worse"))
        return rows.with_columns(p=two_sided).drop("worse", "variance", "freedom", "p_worse")

    @cached_property
    def table(self) -> pl.DataFrame:
        """Every difference. `p` is two-sided, and corrected for all of them."""
        return corrected_table(self.uncorrected, self.new.record.accuracy_metric)

    @cached_property
    def providers(self) -> pl.DataFrame:
        """Each provider's share of exposure in the unchanged lists, before and after; the largest moves first."""
        if not (self.base.has("providers") and self.new.has("providers")):
            return pl.DataFrame(schema={"provider": pl.String} | dict.fromkeys(["before", "after", "move"], pl.Float64))
        share = pl.col("exposure") / pl.col("exposure").sum()
        before, after = (
            run.scan_providers().filter(is_cell(BASELINE)).select("provider", share.alias(name)).collect()
            for run, name in ((self.base, "before"), (self.new, "after"))
        )
        rows = before.join(after, on="provider", how="full", coalesce=True).fill_null(0).fill_nan(0)
        return rows.with_columns(move=pl.col("after") - pl.col("before")).sort(-pl.col("move").abs(), "provider")


def compare_models(runs: Mapping[str, Run]) -> pl.DataFrame:
    """Each model's means, with their changes from the first model's. `p` is corrected for the whole table."""
    (first, base), figures = next(iter(runs.items())), ["change", "change_low", "change_high", "p"]
    frames = []
    for name, run in runs.items():
        rows = run.summary.drop_nulls("mean").select(pl.lit(name).alias("model"), *KEY, "mean")
        if name == first:
            frames.append(rows.with_columns(pl.lit(None, pl.Float64).alias(figure) for figure in figures))
        else:
            changes = Comparison(base, run).uncorrected.select(*KEY, *figures)
            frames.append(rows.join(changes, on=KEY, how="left", nulls_equal=True, maintain_order="left"))
    return corrected_table(pl.concat(frames), base.record.accuracy_metric)
