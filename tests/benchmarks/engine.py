"""distfair's side of the benchmark: what a run does for each user, from scoring to files and summary sums."""

import tempfile
import time
from functools import reduce
from pathlib import Path

import numpy as np
import pyarrow as pa

from distfair.engine.evaluator import Evaluator
from distfair.engine.moments import moments
from distfair.execution.in_process import run_in_process
from distfair.execution.stage import Stage, WorkerContext
from distfair.planning import cost
from distfair.runs.totals import Totals
from distfair.storage.parquet import cell_table, product, to_parquet

SEGMENTS = 6  # all, three classes and two folds


class Engine(Stage):
    """A task is a slice of the users."""

    def __init__(self, setup, shard, device):
        self.setup, self.shard, self.device, self.evaluator = setup, shard, device, Evaluator(*setup, device)
        everyone = np.arange(len(shard))
        self.membership = np.stack([everyone * 0, 1 + everyone % 3, 4 + everyone % 2], 1)
        classes = np.array(["sparse", "regular", "dedicated"])[everyone % 3]
        self.labels = pa.table({"user": everyone.astype(str), "class": classes})

    def start(self, worker):
        return self._measure

    def _measure(self, span):
        plan, (values, exposure) = self.setup.plan, self.evaluator.measure(self.shard[span])
        table = product(self.labels[span], cell_table(plan.cells), dict(zip(plan.metric_names, values, strict=True)))
        (self.folder / f"{span.start}.parquet").write_bytes(to_parquet([table]))
        return Totals.of_shard(moments(values, self.membership[span]), SEGMENTS, exposure)

    def evaluate(self, users):
        """{(cell, metric): mean} for the first `users`."""
        plan, source, catalogue = self.setup
        size = cost.shard_users(plan, source, len(catalogue), users)
        spans = [slice(first, min(first + size, users)) for first in range(0, users, size)]
        with tempfile.TemporaryDirectory() as folder:
            self.folder = Path(folder)
            totals = reduce(Totals.add, (each for _, each in run_in_process(self, spans, WorkerContext(self.device))))
        counts, sums, *_ = totals.moments[0]
        means = sums / counts.clip(1)
        return {(cell, name): means[m, c] for m, name in enumerate(plan.metrics) for c, cell in enumerate(plan.cells)}


def in_turns(*sides, turns=3):
    """Median seconds for each user, of each (engine, users). Taking turns lets a busy spell slow all sides alike."""
    return np.median([[timed(side.evaluate, users)[0] / users for side, users in sides] for _ in range(turns)], 0)


def timed(work, *arguments, repeats=1):
    """The median seconds, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work(*arguments)
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), result
