"""A run's summary and changes as arrays over its settings, and as the entries of the page's tables."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from distfair.cells import BASELINE, CELL_COLUMNS, Cell
from distfair.display.formats import percent
from distfair.report import words
from distfair.report.findings import decision_rows
from distfair.report.parts import Entry, Live, Text
from distfair.runs.run import Run, cell_of, is_cell
from distfair.statistics.summary import cell_frame

# The page holds each shown segment's figures for every setting, so a large sweep shows fewer segments.
MOST_SEGMENT_VALUES, FEWEST_SEGMENTS, MOST_SEGMENTS = 12_000, 10, 40


class Estimates:
    def __init__(self, run: Run) -> None:
        self.run, self.record = run, run.record
        self.cells = run.record.cells
        self.names = [words.setting_name(cell, run.record) for cell in self.cells]
        self.places = {cell: at for at, cell in enumerate(self.cells)}
        self.decision = decision_rows(run)

        unchanged = run.summary.filter(is_cell(BASELINE))
        self.users: dict[str, int] = dict(unchanged.group_by("segment").agg(pl.max("n")).rows())
        measured = set(unchanged.filter(segment="all").drop_nulls("mean")["metric"])
        self.metrics = words.in_order([metric for metric in run.record.metrics if metric in measured])
        self.segments = self._shown_segments()
        self._means = self._arrays(run.summary, ["mean", "ci_low", "ci_high"])
        self._changes = (
            self._arrays(run.changes, ["change", "change_low", "change_high"]) if run.has("changes") else None
        )

    @property
    def has_settings(self) -> bool:
        return len(self.cells) > 1

    def decided_for(self, metric: str) -> Cell:
        return next((cell_of(row) for row in self.decision if row["metric"] == metric), BASELINE)

    def _shown_segments(self) -> list[str]:
        """All users, the classes, those who pay most, and then the largest."""
        first = {"all", *words.classes(self.record), *(row["pays_most"] for row in self.decision)}
        ranked = sorted(self.record.segments, key=lambda name: (name not in first, -self.users.get(name, 0)))
        kept = set(ranked[: min(max(MOST_SEGMENT_VALUES // len(self.cells), FEWEST_SEGMENTS), MOST_SEGMENTS)])
        return [name for name in self.record.segments if name in kept]

    def with_places(self, table: pl.DataFrame) -> pl.DataFrame:
        """With `setting`, the place of each row's cell among the run's."""
        return table.join(
            cell_frame(self.cells).with_row_index("setting"), CELL_COLUMNS, nulls_equal=True, maintain_order="left"
        )

    def _arrays(self, table: pl.DataFrame, columns: list[str]) -> np.ndarray:
        """[segments, metrics, columns, settings]."""
        rows = self.with_places(
            table.filter(pl.col("segment").is_in(self.segments), pl.col("metric").is_in(self.metrics))
        )
        segment, metric = (
            rows[name].cast(pl.Enum(names)).to_physical().to_numpy()
            for name, names in (("segment", self.segments), ("metric", self.metrics))
        )
        values = np.full((len(self.segments), len(self.metrics), len(columns), len(self.cells)), np.nan)
        values[segment, metric, :, rows["setting"].to_numpy()] = rows.select(columns).to_numpy()
        return values

    def means(self, metric: str, segment: str = "all") -> np.ndarray:
        """[3, settings]: the mean, and the ends of its interval."""
        return self._means[self.segments.index(segment), self.metrics.index(metric)]

    def changes(self, metric: str, segment: str = "all") -> np.ndarray:
        """[3, settings]: the relative change from the unchanged lists, and the ends of its interval if known."""
        if self._changes is not None:
            stored = self._changes[self.segments.index(segment), self.metrics.index(metric)]
            if not np.isnan(stored[0]).all():
                return stored
        means = self.means(metric, segment)[0]
        change = (means - means[0]) / (abs(means[0]) or np.nan)
        return np.stack([change, *np.full((2, len(change)), np.nan)])

    def columns(self, entries: Sequence[Entry | str]) -> list[Text]:
        """From an entry for each setting: the unchanged lists', then the chosen setting's if there is a choice."""
        return [entries[0], Live(entries)] if self.has_settings else [entries[0]]

    def compared(self, metric: str, segments: list[str], bars: bool = False) -> list[list[Text]]:
        """For each segment, the columns under `compared_header`."""
        write, rows = words.writer(metric), []
        for segment, changes in zip(segments, self.change_entries(metric, segments, bars), strict=True):
            means = [estimate(values, write) for values in self.means(metric, segment).T.tolist()]
            rows.append([*self.columns(means), Live(changes)] if self.has_settings else self.columns(means))
        return rows

    @property
    def compared_header(self) -> list[Text]:
        return [*self.columns(self.names), "Change"] if self.has_settings else self.columns(self.names)

    def change_entries(self, metric: str, segments: list[str], bars: bool = False) -> list[list[Entry]]:
        """[segments][settings]. One setting's bars share a scale."""
        changes = np.stack([self.changes(metric, segment) for segment in segments])
        widest = np.nan_to_num(abs(changes)).max((0, 1)).tolist() if bars else [0.0] * len(self.cells)
        better = self.record.metrics[metric].better
        return [
            [Entry("–"), *(change(values, better, scale) for values, scale in zip(rows[1:], widest[1:], strict=True))]
            for rows in changes.transpose(0, 2, 1).tolist()
        ]


def estimate(with_interval: list[float], write: Callable[[float], str]) -> Entry:
    mean, low, high = with_interval
    return Entry(write(mean), "" if math.isnan(low) else f"{write(low)} to {write(high)}")


def change(with_interval: list[float], better: str, widest: float = 0) -> Entry:
    """It is coloured only where its interval leaves out zero. `widest` is the change at its bar's ends."""
    value, low, high = with_interval
    if math.isnan(value):
        return Entry("–")
    if math.isnan(low):
        return Entry(percent(value))
    left, middle, right = (round(50 + 50 * each / (widest or 1)) for each in (low, value, high))
    entry = Entry(percent(value), f"{percent(low)} to {percent(high)}", bar=(left, middle, right) if widest else None)
    return entry if low <= 0 <= high else entry._replace(tone="good" if (value > 0) == (better == "higher") else "bad")


def figures(row: dict, *columns: str) -> list[float]:
    """With NaN for null, as in the arrays."""
    return [math.nan if row[column] is None else row[column] for column in columns]
