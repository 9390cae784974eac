"""How much a metric moves between healthy nights. Retraining and the day itself add to the sampling error."""

from collections.abc import Sequence

import polars as pl

from distfair.runs.run import Run
from distfair.statistics.comparison import is_first_release
from distfair.statistics.segments import CLASSES
from distfair.statistics.summary import KEY

LEAST_NIGHTS, MOST_NIGHTS = 5, 30
# Failed nights are missing from the spread, and a lucky night stays the baseline for longer. Both add false alarms,
# which simulations bring back within alpha by multiplying p by this.
CAUTION = 2.0


def night_spread(passed: Sequence[Run], metrics: Sequence[str]) -> pl.DataFrame | None:
    """For each cell, segment and metric with enough nights: the number of `steps` between them, and their `spread`."""
    if len(passed) < LEAST_NIGHTS:
        return None
    frames = []
    for run in passed:
        rows = run.summary.filter(pl.col("metric").is_in(metrics)).select(*KEY, "mean")
        if is_first_release(run.record):
            rows = rows.filter(~pl.col("segment").is_in(CLASSES))
        # The step up to an accepted night was meant, and says nothing of chance.
        frames.append(rows.with_columns(meant=bool(run.record.gate and run.record.gate.outcome == "accepted")))
    step = pl.col("mean").diff().filter(~pl.col("meant"))
    # The variance is about the mean step, so that a steady slide does not excuse itself.
    found = pl.concat(frames).drop_nulls("mean").group_by(KEY).agg(steps=step.count(), spread=step.var())
    return found.filter(pl.col("steps") >= LEAST_NIGHTS - 1)


def with_spread(differences: pl.DataFrame, spread: pl.DataFrame | None) -> pl.DataFrame:
    """Widens each difference's `variance` to that between nights, lowers its `freedom`, and sets its `caution`.

    The spread already holds the sampling error, but a few nights can understate it by chance. So that error is added
    once more at first, and less of it as nights pass.
    """
    if spread is None:
        return differences.with_columns(caution=1.0)
    steps, nightly, sampling = pl.col("steps"), pl.col("spread"), pl.col("variance").fill_null(0)
    variance = pl.max_horizontal(sampling, nightly + sampling * (LEAST_NIGHTS - 1) / steps)
    # Satterthwaite's approximation.
    freedom = 1 / ((nightly / variance).fill_nan(0) ** 2 / (steps - 1) + 1 / pl.col("freedom"))
    rows = differences.join(spread, on=KEY, how="left", nulls_equal=True, maintain_order="left")
    return rows.with_columns(
        variance=pl.when(steps.is_null()).then("variance").otherwise(variance),
        freedom=pl.when(steps.is_null()).then("freedom").otherwise(freedom),
        caution=pl.when(steps.is_null()).then(1.0).otherwise(CAUTION),
    )
