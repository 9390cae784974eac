"""Which setting to ship.

The best of many cells flatters itself, so one half of the users chooses it and the other half reports its figures.
"""

from typing import Any

import polars as pl

from distfair.cells import BASELINE, Cell
from distfair.runs.run import Run, cell_of
from distfair.statistics.paired import members, paired
from distfair.statistics.summary import cell_frame, means

GOALS = {"item fairness": "unfairness", "provider coverage": "apcr"}
# A smaller segment would "pay most" by chance alone.
LEAST_SEGMENT_USERS = 10

_FIGURES = ("before", "after", "change", "change_low", "change_high")
SCHEMA: dict[str, Any] = {
    "goal": pl.String,
    "metric": pl.String,
    **cell_frame([BASELINE]).schema,
    "users": pl.Int64,
    **{f"{prefix}{figure}": pl.Float64 for prefix in ("", "accuracy_") for figure in _FIGURES},
    "pays_most": pl.String,
    **{f"pays_most_{figure}": pl.Float64 for figure in _FIGURES},
}


def decide(run: Run) -> pl.DataFrame:
    """A row for each goal that can be judged. Its cell is the baseline if nothing within the budget does better."""
    record, table = run.record, means(run.folds, "choose")
    accuracy, rows = pl.col(record.accuracy_metric), []
    affordable = table.filter(accuracy >= (1 - record.budget) * accuracy.first())
    for goal, metric in GOALS.items():
        # Of equally good settings, the most accurate; of those, the first, which is the mildest.
        better = record.metrics[metric].better == "higher"
        ranked = affordable.drop_nulls(metric).sort(metric, accuracy, descending=[better, True], maintain_order=True)
        if len(ranked) and len(record.cells) > 1:
            rows.append((goal, metric, *_figures(run, metric, cell_of(ranked.row(0, named=True)))))
    return pl.DataFrame(rows, SCHEMA, orient="row").fill_nan(None).filter(pl.col("users") > 1)


def _figures(run: Run, metric: str, cell: Cell) -> tuple:
    record, reporting = run.record, (run.population["fold"] == "report").to_numpy()
    segments = members(run.population.filter(reporting), record)

    def by_segment(name: str) -> pl.DataFrame:
        values = run.values(name, [BASELINE, cell])[reporting]
        result = paired(values[:, :1], values[:, 1:], segments)._asdict()
        return pl.DataFrame({"segment": record.segments} | {key: result[key][:, 0] for key in ("n", *_FIGURES)})

    gain, cost = by_segment(metric), by_segment(record.accuracy_metric)
    losses = cost[1:].filter(pl.col("n") >= LEAST_SEGMENT_USERS, pl.col("change") < 0).drop("n")
    payer = losses.sort("change", maintain_order=True).row(0) if len(losses) else [None] * losses.width
    return *cell, *gain.row(0)[1:], *cost.row(0)[2:], *payer
