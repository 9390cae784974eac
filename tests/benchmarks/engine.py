"""distfair's side of the benchmark: what a run does for each user, from scoring to files and summary sums."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from distfair.compute import hardware
from distfair.execution import threads
from distfair.execution.worker import GPU_THREADS, Task, Worker
from distfair.planning import cost
from distfair.runs.totals import Totals


class Engine:
    def __init__(self, setup, shard, device):
        self.setup, self.shard, self.device, self.worker = setup, shard, device, Worker(setup, device)
        everyone = np.arange(len(shard))
        self.membership = np.stack([everyone * 0, 1 + everyone % 3, 4 + everyone % 2], 1)
        classes = np.array(["sparse", "regular", "dedicated"])[everyone % 3]
        self.labels = pa.table({"user": everyone.astype(str), "class": classes})

    def evaluate(self, users):
        """{(cell, metric): mean} for the first `users`."""
        plan, items = self.setup.plan, len(self.setup.catalogue)
        size = cost.shard_users(plan, self.setup.model, items, users)
        spans = [slice(first, min(first + size, users)) for first in range(0, users, size)]
        tasks = (Task(n, self.shard[span], self.labels[span], self.membership[span]) for n, span in enumerate(spans))
        totals, self.bytes = Totals(6, len(plan.metrics), len(plan.cells), items), 0
        count = hardware.cores() if self.device == "cpu" else GPU_THREADS
        with tempfile.TemporaryDirectory() as folder, threads.repeatable_arithmetic(self.device):
            for outcome in threads.in_threads(self.worker.evaluate, tasks, count):
                self.bytes += (Path(folder) / f"{outcome.number}.parquet").write_bytes(outcome.parquet)
                totals.add(outcome.moments, outcome.exposure)
        counts, sums, _ = totals.moments[0]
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
