"""A run's statistical tables, from the sums that its shards returned."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from distfair.cells import BASELINE
from distfair.engine.inputs import Plan
from distfair.runs.record import Record
from distfair.runs.run import cell_of
from distfair.statistics.budget import budget_table
from distfair.statistics.changes import changes_table
from distfair.statistics.decision import decide
from distfair.statistics.gaps import gaps_table
from distfair.statistics.segments import FOLDS, Segments
from distfair.statistics.summary import summarise, summary_table
from distfair.statistics.sums import Sums


def tables(
    sums: np.ndarray, segments: Segments, record: Record, across_lists: Mapping[str, np.ndarray], plan: Plan
) -> dict[str, pl.DataFrame]:
    """`sums` is [segments.count, MOMENTS, metrics, cells]. `across_lists` has such metrics' values by cell."""
    cells, metrics = record.cells, list(plan.metric_names)
    summary = summary_table(sums, segments, cells, metrics, across_lists)
    changes = changes_table(Sums.of(segments.by_segment(sums)), metrics, across_lists, record)
    decision = decide(changes, summary, record, [record.budget]).drop("budget")
    decided = list(dict.fromkeys([BASELINE, *map(cell_of, decision.iter_rows(named=True))]))
    of_decided = sums[..., [cells.index(cell) for cell in decided]]
    return {
        "summary": summary,
        "folds": summarise(segments.by_fold(sums), cells, FOLDS, metrics),
        "budget": budget_table(summary, record.accuracy_metric, record.budget),
        "decision": decision,
        "gaps": gaps_table(of_decided, segments, decided, metrics, record.accuracy_metric),
        "changes": changes,
    }
