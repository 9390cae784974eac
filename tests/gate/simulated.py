"""Run folders made from simulated values, for tests that need hundreds of nights."""

import io
import uuid
from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl

from distfair.cells import BASELINE
from distfair.engine.moments import MOMENTS, moments
from distfair.gate.series import open_series
from distfair.job.load import load_job
from distfair.runs.record import DataFacts
from distfair.runs.run import Run, read_record, write_record
from distfair.statistics.segments import Segments
from distfair.statistics.summary import summary_table
from distfair.storage.digests import digest
from distfair.storage.folder import Folder
from distfair.storage.parquet import cell_table, product, to_parquet
from tests.support.project import REPOSITORY

SHARD_USERS = 10_000
TEMPLATE = read_record(Folder(REPOSITORY / "tests/fixtures/format-1/run"))


def write_run(users, values, cells=(BASELINE,), sizes=None, kept=None, gini=0.5, folder="runs", **changes):
    """`users` are ascending numbers, and `values` their NDCG in each cell. `kept` of them get rows of their own."""
    values, sizes = values.astype("f").reshape(len(users), -1), 1 + users % 3 if sizes is None else sizes
    segments = Segments(np.bincount(sizes), {}, 20)
    labels = segments.label(sizes, pl.DataFrame()).with_columns(user=users.astype(str))
    sums = np.zeros((segments.count, MOMENTS, 1, len(cells)))
    found = moments(values[None], segments.membership(labels, users % 2))
    sums[found.segments] = found.sums
    summary = summary_table(sums, segments, cells, ["ndcg"], {"item_gini": np.full(len(cells), gini)})
    summary.write_parquet(buffer := io.BytesIO())
    files = {"summary.parquet": buffer.getvalue()}
    for first in range(0, len(labels[:kept]), SHARD_USERS):
        shard = labels[:kept][first : first + SHARD_USERS].to_arrow(compat_level=pl.CompatLevel.oldest())
        rows = product(shard, cell_table(cells), {"ndcg": values[first : first + len(shard)]})
        files[f"users/{first:09}.parquet"] = to_parquet([rows]).to_pybytes()
    identity = uuid.uuid4().hex
    facts = {
        "id": identity,
        "name": "nights",
        "night": date(2027, 3, 1),
        "started": datetime.now(UTC),
        "job": {"runs": folder},
        "hashes": {"evaluation": identity},
        "cells": list(cells),
        "metrics": {name: TEMPLATE.metrics[name] for name in ("ndcg", "item_gini")},
        "segments": segments.names,
        "attributes": [],
        "data": DataFacts(evaluated_users=len(users), segment_users=segments.users, class_bounds=segments.class_bounds),
        "files": {name: digest(content) for name, content in files.items()},
        "gate": None,
    }
    run = Run(Folder(folder) / identity, TEMPLATE.model_copy(update=facts | changes))
    for name, content in files.items():
        run.folder.write(name, content)
    write_record(run.folder, run.record)
    return run


class Nights:
    """A user's true NDCG is Beta(1.2, 2.8), and two nights differ with a standard deviation of 0.1 for each user.

    `returning` of a night's users were there the night before. `day` is the spread of a factor on everyone's NDCG.
    """

    def __init__(self, users, seed=0, returning=1.0, day=0.0, **rule):
        self.rng, self.folder = np.random.default_rng(seed), f"runs-{uuid.uuid4().hex}"
        self.users, self.step, self.day, self.count = users, round(users * (1 - returning)), day, 0
        self.levels = self.rng.beta(1.2, 2.8, (users + 100 * self.step, 1))
        gate = {"rules": [{"metric": "ndcg", "worse_by": 0.02} | rule]}
        job = {"name": "nights", "runs": self.folder, "data": {"interactions": "x"}, "tracking": {"enabled": False}}
        self.job = load_job(job | {"gate": gate})

    def write(self, factor=1, cells=(BASELINE,), **changes):
        """Cells get noise of their own, which is the hardest case for false alarms."""
        users = self.count * self.step + np.arange(self.users)
        factor = factor * self.rng.normal(1, self.day)
        values = self.levels[users] * factor + self.rng.normal(0, 0.1 / np.sqrt(2), (self.users, len(cells)))
        self.count += 1
        night = date(2027, 3, 1) + timedelta(self.count)
        return write_run(users, values, cells, folder=self.folder, night=night, **changes)

    def judge(self, *arguments, worse_by=None, **changes):
        run = self.write(*arguments, **changes)
        job = load_job(self.job, {"gate.rules.0.worse_by": worse_by}) if worse_by else self.job
        open_series(job, run.folder, run.record).judge(run)
        write_record(run.folder, run.record)
        return run
