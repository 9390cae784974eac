"""Which setting to ship.

The best of many cells flatters itself, so one half of the users chooses it and the other half reports its figures.
"""

from typing import Any

import numpy as np
import polars as pl

from distfair.core.cells import BASELINE, Cell
from distfair.results.paired import members, paired
from distfair.results.run import Run, cell_of
from distfair.results.summary import cell_frame, means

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
    goal, accuracy = (run.values(name, [BASELINE, cell]) for name in (metric, record.accuracy_metric))

    def figures(values: np.ndarray, segment: str = "all") -> tuple[int, list[float]]:
        chosen = values[reporting & members(run.population, segment, record.attributes)]
        result = paired(chosen[:, :1], chosen[:, 1:])
        return int(result.n[0]), [float(getattr(result, name)[0]) for name in _FIGURES]

    costs = {segment: figures(accuracy, segment) for segment in record.segments[1:]}
    losses = {name: cost for name, (users, cost) in costs.items() if users >= LEAST_SEGMENT_USERS and cost[2] < 0}
    payer = min(losses, key=lambda name: losses[name][2], default=None)
    users, gain = figures(goal)
    return *cell, users, *gain, *figures(accuracy)[1], payer, *(losses[payer] if payer else [None] * len(_FIGURES))
