"""Exposure of groups and across providers, against their definitions."""

import numpy as np
import pytest

import distfair
from distfair.analysis.groups import GroupCounter, group_table
from distfair.cells import BASELINE
from distfair.compute.sparse import CSR
from distfair.engine.evaluator import Evaluator
from distfair.engine.inputs import Catalogue, Plan, Shard
from distfair.engine.sources import GivenScores
from tests.support.markets import Market, attention_of, mean_of, row_of


def test_shares_are_those_of_the_lists():
    market = Market(items=330, providers=110, owners="several")
    job = market.job({"kind": "far", "lambda": 5})
    run = distfair.run(job, out="run")
    members = {
        "tier=small": market.holds[:, market.small].any(1),
        "tier=large": market.holds[:, ~market.small].any(1),
        "no provider": ~market.holds.any(1),
    }
    for cell in ("none", "far:5"):
        exposure = market.exposure(distfair.recommend(job, cell))
        for group, items in members.items():
            row, demand = row_of(run, "groups", cell, group=group), market.taken[:, items].sum() / market.taken.sum()
            expected = exposure[items].sum(), items.mean(), demand, exposure[items].sum() / demand
            assert [row[name] for name in ("exposure", "catalogue", "demand", "ratio")] == pytest.approx(expected, 1e-5)
            assert row["ratio_low"] < row["ratio"] < row["ratio_high"]
            assert row["providers"] == (0 if group == "no provider" else 55)
        received = np.sort(exposure @ market.holds)
        assert mean_of(run, "top_provider_share", cell) == pytest.approx(received[-2:].sum() / received.sum())
        assert mean_of(run, "providers_shown", cell) == pytest.approx((received > 0).mean())


def test_without_truth_a_group_has_no_ratio():
    run = distfair.run(Market(users=30).job("none", data={"truth": None}), out="run")
    row = row_of(run, "groups", "none", group="tier=large")
    assert row["exposure"] > 0.5 and row["demand"] is row["ratio"] is row["ratio_high"] is None


def test_the_interval_of_a_ratio_covers_the_population_s():
    market, trials, size = Market(users=60_000, items=16, owners="some"), 300, 200
    groups, listed = {"small": market.small}, np.argsort(-market.scores, kind="stable")[:, :3]
    small = market.holds[:, market.small].any(1)
    true_ratio = (small[listed] @ attention_of(3)).mean() / (market.taken[:, small].sum() / market.taken.sum())

    def matrix(marks, values=None):
        return CSR.from_pairs(*np.nonzero(marks), values, marks.shape)

    scores = matrix(np.ones_like(market.seen), market.scores.ravel())
    users = Shard(np.zeros(60_000, np.uint64), CSR.empty(60_000, 16), matrix(market.taken), np.zeros(60_000), scores)
    catalogue = Catalogue(np.zeros(16, np.uint64), matrix(market.holds))
    plan = Plan((BASELINE,), (), k=3, rounds=1, candidates=3, patience=0.85, relevance="minmax", exposure=False)
    evaluator, sums = Evaluator(plan, GivenScores(), catalogue), []
    for first in range(0, trials * size, size):
        counter = GroupCounter(plan, catalogue, groups, "cpu")
        evaluator.measure(users[first : first + size], [counter])
        sums.append(counter.result())
    rows = group_table(np.concatenate(sums), [BASELINE] * trials, catalogue.owners, groups).filter(group="small")
    assert 0.92 < ((rows["ratio_low"] < true_ratio) & (rows["ratio_high"] > true_ratio)).mean() < 0.98
