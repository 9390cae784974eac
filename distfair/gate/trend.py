"""A metric night by night."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import polars as pl

from distfair.cells import BASELINE, Cell
from distfair.errors import InputError
from distfair.gate.log import order
from distfair.gate.series import history_of
from distfair.runs.run import Run, is_cell

MOST_NIGHTS = 90
SCHEMA: dict[str, Any] = {
    "name": pl.String,
    "night": pl.Date,
    "started": pl.Datetime("us", "UTC"),
    "folder": pl.String,
    "gate": pl.String,
    "users": pl.Int64,
    "metric": pl.String,
    **dict.fromkeys(["mean", "ci_low", "ci_high"], pl.Float64),
}


def trend(runs: Iterable[Run], metrics: Sequence[str], cell: Cell = BASELINE, segment: str = "all") -> pl.DataFrame:
    """A row for each run and metric. `gate` is the verdict's outcome, or empty. Damaged runs are left out."""
    wanted, rows = is_cell(cell) & (pl.col("segment") == segment) & pl.col("metric").is_in(metrics), []
    for run in runs:
        record = run.record
        facts = record.name, record.night or record.started.date(), record.started, str(run.folder)
        with suppress(InputError):
            figures = run.summary.filter(wanted).drop_nulls("mean").select("n", "metric", "mean", "ci_low", "ci_high")
            rows += [(*facts, record.gate.outcome if record.gate else "", *row) for row in figures.rows()]
    return pl.DataFrame(rows, SCHEMA, orient="row")


def trend_of(run: Run) -> pl.DataFrame:
    """The gated metrics of the unchanged lists, for all users, over the run's series up to its own night."""
    history, record, runs = history_of(run), run.record, []
    earlier = [entry for entry in history.entries() if order(entry) < order(record) and entry.id != record.id]
    for entry in earlier[-(MOST_NIGHTS - 1) :]:
        if not (entry.is_dated and entry.night == record.night):
            with suppress(InputError, OSError):
                runs.append(history.open(entry))
    rules = (record.job.get("gate") or {}).get("rules") or [{"metric": record.accuracy_metric}]
    return trend([*runs, run], [rule["metric"] for rule in rules])
