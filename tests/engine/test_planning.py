"""Grids that fit the scores, and jobs that are refused before they exhaust the machine."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import distfair
from distfair.cells import BASELINE
from distfair.compute import hardware
from distfair.compute.sparse import CSR
from distfair.engine.evaluator import Evaluator
from distfair.engine.inputs import Catalogue, GivenLists, Shard
from distfair.engine.lists import given_lists
from distfair.engine.sources import GivenScores, Traits
from distfair.planning.cost import check_limits
from tests.support.worlds import plan_of, small_tables

SCORES, TRUTH, HISTORY, PROVIDERS = small_tables(users=60, items=60, scored=40)
SWEEP = {"noise": ["none", {"kind": "gumbel", "scale": "auto"}]}


def swept(scores, sweep, **evaluate):
    data = {"truth": TRUTH, "history": HISTORY, "providers": PROVIDERS}
    job = {"data": data, "model": {"scores": scores}, "evaluate": {"rounds": 32, "optimum_users": 0} | evaluate}
    return distfair.run(job | {"sweep": sweep}, workers=0, track=False).summary.filter(segment="all")


def test_an_auto_grid_covers_a_policys_whole_effect_in_small_steps():
    kinds = {"far": "apcr", "pfar": "apcr", "equity": "unfairness"}
    summary = swept(
        SCORES, {"rerank": [*kinds, *({"kind": kind, "lambda": 1e6, "name": f"most-{kind}"} for kind in kinds)]}
    )
    for kind, goal in kinds.items():
        values = summary.filter(reranker=kind, metric=goal).sort("lambda")["mean"].to_numpy()
        unchanged, most = (
            summary.filter(reranker=name, metric=goal)["mean"].item() for name in ("none", f"most-{kind}")
        )
        effect = (values - unchanged) / (most - unchanged)
        assert 10 <= len(effect) <= 30 and abs(effect[0]) < 1e-6 and effect[-1] > 0.98, kind
        assert np.diff(effect).max() < 0.2, kind


def test_the_grid_of_a_noise_follows_the_size_of_the_scores():
    plain = swept(SCORES, SWEEP)
    quality = plain.filter(metric="ndcg_quality")["mean"].to_numpy()
    assert len(quality) >= 5 and quality[1] > 0.97 and 0 < -np.diff(quality).min() < 0.15
    for unit in (1e-12, 1e36):
        scaled = swept(SCORES.with_columns(pl.col("score") * unit), SWEEP)
        np.testing.assert_allclose(scaled["scale"].to_numpy(), plain["scale"].to_numpy() * unit)
        np.testing.assert_allclose(scaled["mean"].to_numpy(), plain["mean"].to_numpy(), atol=2e-3)


@pytest.mark.parametrize(
    ("cells", "items", "users", "segments", "shard", "words"),
    [
        (10_000, 1000, 100_000, 1500, None, "fewer data.users.segments"),
        (982, 2_000_000, 100_000, 6, None, "set evaluate.exposure to false"),
        (1, 1000, 100_000, 6, 1, "100,000 shards"),
        (10_000, 1000, 100_000, 6, 100_000, "lower cluster.shard_users"),
    ],
)
def test_a_job_that_would_not_fit_is_refused_with_its_remedy(monkeypatch, cells, items, users, segments, shard, words):
    monkeypatch.setattr(hardware, "memory_bytes", lambda: 16 * 10**9)
    plan = plan_of(rerankers=[("far", strength) for strength in range(1, cells)], k=10, candidates=100)
    with pytest.raises(distfair.InputError, match=words):
        check_limits(plan, Traits(), items, users, segments, 2, shard)
    modest = plan.with_cells(plan.cells[:100])
    assert check_limits(modest, Traits(), min(items, 200_000), users, min(segments, 100), 2).memory_bytes < 5 * 10**9


def test_an_optimum_that_would_take_hours_is_refused():
    scores = pl.DataFrame({"user": "u0", "item": [f"i{item}" for item in range(1000)], "score": np.arange(1000.0)})
    job = {"model": {"scores": scores}, "evaluate": {"k": 1000, "candidates": 1000, "optimum_users": 1}}
    with pytest.raises(distfair.InputError, match="optimum_users: candidates × k is 1,000,000"):
        distfair.run(job, workers=0, track=False)


def uneven_shard(sizes):
    starts, width = np.cumsum([0, *sizes]), max(sizes)
    columns = np.concatenate([np.arange(size, dtype=np.int32) for size in sizes])
    scores, empty = CSR(starts, columns, -columns.astype(np.float32), width), CSR.empty(len(sizes), width)
    shard = Shard(np.zeros(len(sizes), np.uint64), empty, empty, np.zeros(len(sizes)), scores)
    return Catalogue(np.zeros(width, np.uint64), CSR.empty(width, 0)), shard


def test_one_user_with_many_scores_pads_nobody_else():
    catalogue, shard = uneven_shard([20] * 500 + [500_000] + [20] * 500)
    evaluator = Evaluator(plan_of(candidates=500_000, rounds=1), GivenScores(), catalogue)
    assert sum(batch.users.scores.numel() for batch in evaluator.batches(shard)) < 2 * len(shard.scores.columns)
    lists = np.concatenate([np.stack(rows[:4], 1) for rows in evaluator.lists(shard, BASELINE)])
    assert sorted(lists.tolist()) == [[user, 0, rank, rank] for user in range(1001) for rank in range(4)]


def test_one_long_list_or_one_user_with_many_lists_pads_nobody_else():
    catalogue, shard = uneven_shard([5000] + [3] * 2000)
    counts, lengths = [20_001] + [1] * 2000, [5000] + [3] * 22_000
    places = np.concatenate([np.arange(length, dtype=np.int32) for length in lengths])
    shard = replace(shard, lists=GivenLists(np.cumsum([0, *counts]), np.cumsum([0, *lengths]), places, places))
    plan = plan_of(metrics=("ee_disparity", "mrr"), k=5000, candidates=5000, rounds=1, given_lists=True)
    evaluator = Evaluator(plan, GivenScores(), catalogue)
    held = sum(lists.candidates.numel() for batch in evaluator.batches(shard) for lists in given_lists(batch.users))
    assert held < 6 * len(places)
    exposure = evaluator.measure(shard).exposure
    assert exposure.sums[exposure.items.argsort(), 0, 0].tolist() == [22_001] * 3 + [1] * 4997
