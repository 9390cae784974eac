"""Paired differences between two runs, for every cell, segment and metric."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import polars as pl

from distfair.cells import BASELINE, CELL_COLUMNS, Cell
from distfair.data.ids import places
from distfair.errors import InputError
from distfair.runs.record import Definitions
from distfair.runs.run import Run, is_cell
from distfair.statistics.paired import Paired, members, paired
from distfair.statistics.summary import WITHOUT_RERANKING, cell_frame

KEY = [*CELL_COLUMNS, "segment", "metric"]
READ_VALUES = 2**26


def require_same_definitions(base: Run, definitions: Definitions) -> None:
    theirs = base.record.definitions.model_dump()
    if changed := [f"{key} {theirs[key]}, not {ours}" for key, ours in definitions if theirs[key] != ours]:
        raise InputError(
            f"{base.folder}: has {'; '.join(changed)}, so its metrics mean something else."
            " Use the same settings, or give the job a new name to start a new series."
        )


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's correction for the number of comparisons. NaN stays NaN, and is not counted."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    corrected = np.full(len(p_values), np.nan)
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    return corrected


class Comparison:
    def __init__(self, base: Run, new: Run) -> None:
        require_same_definitions(base, new.record.definitions)
        self.base, self.new = base, new
        place_in_base = places(new.population["user"], base.population["user"])
        self.new_rows = np.flatnonzero(place_in_base >= 0)
        self.base_rows = place_in_base[self.new_rows]
        if len(self.new_rows) < 2:
            examples = [", ".join(map(repr, run.population["user"].head(3))) for run in (base, new)]
            raise InputError(
                f"{base.folder} and {new.folder} have {len(self.new_rows)} users in common ({examples[0]} against"
                f" {examples[1]}). Compare runs with the same ids and the same seed."
            )
        # Users belong to the segments that they are in now.
        self.members = members(new.population[self.new_rows], new.record)
        in_base = set(base.record.cells)
        self.cells = [cell for cell in new.record.cells if cell in in_base]
        self.metrics = [name for name in new.record.metrics if name in base.record.metrics]

    def differences(self, metrics: Iterable[str]) -> pl.DataFrame:
        """`worsening` is the relative change for the worse, and `p_worse` its uncorrected one-sided p."""
        frames = []
        for metric in metrics:
            facts = self.new.record.metrics[metric]
            cells = [cell for cell in self.cells if metric not in WITHOUT_RERANKING or cell.reranker == "none"]
            rows = self._per_user(metric, cells) if facts.per_user else self._across_lists(metric)
            worse, better = ("p_fell", "p_rose") if facts.better == "higher" else ("p_rose", "p_fell")
            sign = -1 if facts.better == "higher" else 1
            frames.append(
                rows.rename({worse: "p_worse", better: "p_better"}).with_columns(worsening=sign * pl.col("change"))
            )
        return pl.concat(frames, how="diagonal").fill_nan(None)

    def _per_user(self, metric: str, cells: list[Cell]) -> pl.DataFrame:
        frames, segments = [], pl.DataFrame({"segment": self.new.record.segments, "metric": metric})
        step = max(1, READ_VALUES // max(len(run.population) for run in (self.base, self.new)))
        for group in (cells[first : first + step] for first in range(0, len(cells), step)):
            before, after = self.base.values(metric, group), self.new.values(metric, group)
            result = paired(before[self.base_rows], after[self.new_rows], self.members)
            labels = segments.join(cell_frame(group), how="cross", maintain_order="left_right").select(KEY)
            frames.append(labels.with_columns(**{name: values.ravel() for name, values in result._asdict().items()}))
        return pl.concat(frames)

    def _across_lists(self, metric: str) -> pl.DataFrame:
        """These have no value for each user, and so no test."""
        before, after = (
            run.summary.filter(pl.col("metric") == metric).select(*KEY, pl.col("mean").alias(name))
            for run, name in ((self.base, "before"), (self.new, "after"))
        )
        old, new = pl.col("before"), pl.col("after")
        known = {
            "n": pl.lit(len(self.new_rows), pl.Int64),
            "change": pl.when(old == new).then(0).otherwise((new - old) / old.abs()),
        }
        blank = {name: pl.lit(None, pl.Float64) for name in Paired._fields[4:]}
        return after.join(before, on=KEY, nulls_equal=True, maintain_order="left").with_columns(**known, **blank)

    @cached_property
    def table(self) -> pl.DataFrame:
        """Every difference. `p` is two-sided, and corrected for all of them."""
        rows = self.differences(self.metrics).drop_nulls("change")
        two_sided = rows.select((2 * pl.min_horizontal("p_worse", "p_better")).clip(upper_bound=1)).to_series()
        return rows.with_columns(p=pl.Series(holm(two_sided.to_numpy())).fill_nan(None)).drop("p_worse", "p_better")

    @cached_property
    def providers(self) -> pl.DataFrame:
        """Each provider's share of exposure in the unchanged lists, before and after; the largest moves first."""
        if not all("providers.parquet" in run.record.files for run in (self.base, self.new)):
            return pl.DataFrame(schema={"provider": pl.String} | dict.fromkeys(["before", "after", "move"], pl.Float64))
        share = pl.col("exposure") / pl.col("exposure").sum()
        before, after = (
            run.scan_providers().filter(is_cell(BASELINE)).select("provider", share.alias(name)).collect()
            for run, name in ((self.base, "before"), (self.new, "after"))
        )
        rows = before.join(after, on="provider", how="full", coalesce=True).fill_null(0).fill_nan(0)
        return rows.with_columns(move=pl.col("after") - pl.col("before")).sort(-pl.col("move").abs(), "provider")
