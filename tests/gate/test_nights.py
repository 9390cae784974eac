"""The gate over simulated nights, each a real run folder.

A user's true NDCG is Beta(1.2, 2.8), with a mean of 0.3. Each night adds independent noise, such that the difference
between two nights has a standard deviation of 0.1 for each user.
"""

import io
import uuid
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest

from distfair.cells import BASELINE, Cell
from distfair.engine.moments import moments
from distfair.gate import history, rules
from distfair.job.load import load_job
from distfair.runs.run import Run, write_record
from distfair.statistics.comparison import Comparison, holm
from distfair.statistics.summary import summarise
from distfair.storage.folder import Folder
from distfair.storage.parquet import cell_table, product, to_parquet

USERS, SEGMENTS = 10_000, ["all", "sparse", "regular", "dedicated"]
CELLS = [BASELINE, *(Cell(reranker="far", strength=step / 10) for step in range(1, 10))]
CLASS = np.arange(USERS) % 3
POPULATION = pl.DataFrame({"user": np.arange(USERS).astype(str), "class": np.array(SEGMENTS[1:])[CLASS]})


class Nights:
    def __init__(self, template, seed=0, **rule):
        self.template, self.rng = template.record, np.random.default_rng(seed)
        self.level = self.rng.beta(1.2, 2.8, (USERS, 1))
        gate = {"rules": [{"metric": "ndcg", "worse_by": 0.02} | rule]}
        self.job = load_job(
            {"name": "small", "data": {"interactions": "x"}, "gate": gate, "tracking": {"enabled": False}}
        )

    def write(self, factor=1, cells=CELLS, **changes):
        """Cells get noise of their own, which is the hardest case for false alarms."""
        values = (self.level * factor + self.rng.normal(0, 0.1 / np.sqrt(2), (USERS, len(cells)))).astype("f")
        identity = uuid.uuid4().hex
        folder = Folder(f"runs/{identity}")
        folder.write(
            "users/0.parquet",
            to_parquet([product(POPULATION.select("class").to_arrow(), cell_table(cells), {"ndcg": values})]),
        )
        sums = moments(values[None], np.stack([0 * CLASS, 1 + CLASS], 1)).sums
        for name, frame in {"population": POPULATION, "summary": summarise(sums, cells, SEGMENTS, ["ndcg"])}.items():
            frame.write_parquet(buffer := io.BytesIO())
            folder.write(f"{name}.parquet", buffer.getvalue())
        facts = {
            "id": identity,
            "cells": cells,
            "segments": SEGMENTS,
            "attributes": [],
            "files": {"users/0.parquet": ""},
        }
        return Run(folder, self.template.model_copy(update=facts | {"started": datetime.now(UTC)} | changes))

    def judge(self, *arguments, **changes):
        run = self.write(*arguments, **changes)
        earlier = history.baselines(self.job, run.folder, run.record)
        run.record.gate = rules.judge(self.job.gate, run, history.comparisons(earlier, run))
        write_record(run.folder, run.record)
        return run


@pytest.mark.parametrize("worse_by", [0.02, 0], ids=["as shipped", "significance alone"])
def test_unchanged_nights_rarely_fail(finished, worse_by):
    nights = Nights(finished, worse_by=worse_by)
    failed = sum(nights.judge().record.gate.outcome == "failed" for _ in range(200))
    print(f"failed on {failed} of 200 nights")
    assert failed <= 10


def test_a_drop_confined_to_sparse_users_is_caught(finished):
    nights, caught = Nights(finished), 0
    for _ in range(40):
        before, after = nights.write(cells=[BASELINE]), nights.write(np.where(CLASS == 0, 0.95, 1)[:, None], [BASELINE])
        verdict = rules.judge(nights.job.gate, after, [Comparison(before, after)])
        caught += any("for sparse" in failure for failure in verdict.failures)
    print(f"caught {caught} of 40")
    assert caught >= 36


def test_a_slow_slide_is_caught_and_can_be_accepted(finished):
    nights, runs = Nights(finished, cells="none", segments="all"), []
    while not runs or runs[-1].record.gate.outcome == "passed":
        runs.append(nights.judge(0.996 ** len(runs)))
    assert runs[0].record.gate.baseline is None
    assert 3 <= len(runs) <= 10
    assert "slow slide" in runs[-1].record.gate.failures[0]
    assert runs[-1].record.gate.baseline == str(runs[-2].folder)

    assert nights.judge(0.9).record.gate.baseline == str(runs[-2].folder)
    history.accept(lower := nights.judge(0.9))
    after = nights.judge(0.9).record.gate
    assert (after.outcome, after.baseline, after.anchor) == ("passed", str(lower.folder), None)


@pytest.mark.parametrize(
    ("rule", "tonight", "failure"),
    [
        ({}, {"factor": 1.2}, None),
        ({"segments": ["dedicated"]}, {"factor": np.where(CLASS == 0, 0.5, 1)[:, None]}, None),
        ({"cells": ["far:0.1"]}, {"factor": np.where(np.arange(10) == 0, 0.5, 1)}, None),
        ({"cells": [{"reranker": "far"}]}, {"factor": np.where(np.arange(10) == 2, 0.5, 1)}, "at far:0.2"),
        ({"min": 0.5}, {}, "is below 0.5"),
        ({"max": 0.1}, {}, "is above 0.1"),
        ({}, {"factor": np.nan}, "has no value"),
        ({"worse_by": None, "max": 9}, {"factor": np.nan}, "has no value"),
        ({"metric": "apcr"}, {}, "has no value"),
        ({"segments": ["country=FI"]}, {}, "has no value"),
        ({"cells": ["equity"]}, {}, "no cell with"),
        ({}, {"cells": CELLS[:-1]}, "the baseline has this cell"),
        ({}, {"cells": [*CELLS[:-1], Cell(reranker="far", strength=2.0)], "automatic": ["far"]}, None),
        (
            {},
            {"cells": [BASELINE, Cell(reranker="far", strength=2.0)], "automatic": ["far"]},
            "the baseline has this cell",
        ),
    ],
)
def test_rules(finished, rule, tonight, failure):
    nights = Nights(finished, **rule)
    before, after = nights.write(), nights.write(**tonight)
    comparisons = [Comparison(before, after)] if rule.get("metric") != "apcr" else []
    verdict = rules.judge(nights.job.gate, after, comparisons)
    assert verdict.outcome == ("failed" if failure else "passed")
    assert not failure or failure in verdict.failures[0]


def test_holms_correction():
    np.testing.assert_allclose(holm(np.array([0.04, np.nan, 0.01, 0.03, 0.5])), [0.09, np.nan, 0.04, 0.09, 0.5])
