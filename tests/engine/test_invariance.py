"""What must not change a result."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from distfair.compute.hashing import keys_of, mix
from distfair.engine import noisy_rounds
from distfair.engine.draws import uniforms
from distfair.engine.evaluator import Evaluator
from distfair.engine.exposure import Exposure
from distfair.engine.moments import MOMENTS, Moments
from distfair.engine.sources import GivenScores
from distfair.execution.arithmetic import repeatable_arithmetic
from distfair.noise import gaussian, gumbel, uniform
from distfair.runs.totals import Totals
from tests.support.worlds import METRICS, autoencoder, every_metric, plan_of, world

NOISES = [("gaussian", 0.5), ("gaussian", 2), ("uniform", 1), ("gumbel", 0.5)]
RERANKERS = [("far", 0.3), ("pfar", 0.3), ("equity", 0.8)]


def measured(case, plan, shard=None, batch=None, source=None):
    source = source or autoencoder(np.random.default_rng(0), len(case.catalogue))
    evaluator = Evaluator(plan, source, case.catalogue)
    evaluator.most_users = batch or evaluator.most_users
    with repeatable_arithmetic():
        return evaluator.measure(shard or case.shard).values


@pytest.mark.parametrize("relevance", ["softmax", "minmax"])
@pytest.mark.parametrize("given_scores", [False, True])
def test_neither_the_batch_nor_the_other_users_change_a_bit(given_scores, relevance):
    """With given scores, users have from no candidates to 300, and so are padded to several widths."""
    case, source = world(3, users=21, items=301), GivenScores() if given_scores else None
    noises, candidates = (NOISES[-1:], 301) if given_scores else (NOISES, 13)
    options = {"relevance": relevance, "candidates": candidates, "gain": "exponential"}
    plan = plan_of(noises, RERANKERS, metrics=every_metric(2), **options)
    together = measured(case, plan, source=source)
    for batch in (1, 4):
        np.testing.assert_array_equal(measured(case, plan, batch=batch, source=source), together)
    for users in (slice(4, 7), np.array([0, 9, 20])):
        np.testing.assert_array_equal(measured(case, plan, case.shard[users], source=source), together[:, users])


def test_the_other_metrics():
    case, plan = world(3, items=80), plan_of(NOISES, RERANKERS, metrics=every_metric(2))
    together = measured(case, plan)
    for name in ("ndcg", "apcr", "mrr@2", "recall@2"):
        np.testing.assert_array_equal(
            measured(case, replace(plan, metrics=(name,)))[0], together[plan.metrics.index(name)]
        )


def test_the_other_cells():
    case, few, many = world(3, items=80), plan_of(NOISES[1:2], RERANKERS[1:2]), plan_of(NOISES, RERANKERS)
    np.testing.assert_array_equal(
        measured(case, few), measured(case, many)[..., list(map(many.cells.index, few.cells))]
    )


def test_how_rounds_are_cut_into_blocks(monkeypatch):
    case, plan = world(5, items=80), plan_of(NOISES, RERANKERS, rounds=23)
    whole = measured(case, plan)
    monkeypatch.setattr(noisy_rounds, "BLOCK_ROUNDS", 5)
    np.testing.assert_allclose(measured(case, plan), whole, atol=1e-7)


def test_exposure_of_shards_merges_to_that_of_all():
    case, plan = world(3, users=9, items=80), plan_of(NOISES[-1:], RERANKERS)
    evaluator = Evaluator(plan, GivenScores(), case.catalogue)
    whole, *parts = (evaluator.measure(case.shard[users]).exposure for users in np.s_[:, :2, 2:2, 2:])
    merged = reduce(Exposure.merged, parts)
    assert sorted(merged.items) == sorted(whole.items)
    np.testing.assert_array_equal(merged.sums[merged.items.argsort()], whole.sums[whole.items.argsort()])


@given(st.lists(st.floats(-1e9, 1e9), min_size=2, max_size=30), st.randoms())
def test_the_order_in_which_shards_arrive(amounts, random):
    def total(values):
        shards = [Moments(np.array([0]), np.full((1, MOMENTS, 1, 1), value)) for value in values]
        return reduce(Totals.add, [Totals.of_shard(each, 1, None) for each in shards]).moments[0, 0, 0, 0]

    assert total(amounts) == total(random.sample(amounts, len(amounts))) == pytest.approx(sum(amounts), abs=1e-5)


def test_a_new_release_keeps_its_hashes():
    keys = keys_of(["7", "007"], 0, "split")
    assert [*keys.tolist(), int(mix(keys)[0])] == [11561266848277989560, 7056735685523471136, 1498506211859829050]


@pytest.mark.parametrize(("noise", "law"), [(gaussian, "norm"), (uniform, "uniform"), (gumbel, "gumbel_r")])
def test_draws_follow_their_law_and_are_independent(noise, law):
    draws = noise.epsilon(uniforms(torch.arange(60), law, range(60), torch.arange(60).expand(60, -1))).numpy()
    assert stats.kstest(draws.ravel(), law).pvalue > 0.01
    for axis in range(3):  # users, rounds, places
        lines = np.moveaxis(draws, axis, 0).reshape(60, -1)
        assert abs(np.corrcoef(lines) - np.eye(60)).max() < 0.08


@given(st.integers(0, 10**6), st.integers(1, 12), st.floats(0, 30))
def test_equity_makes_real_lists_and_is_the_plain_list_at_zero(seed, k, strength):
    case, plan = world(seed, ties=seed % 2), plan_of([], [("equity", 0), ("equity", strength)], k=k)
    evaluator = Evaluator(plan, GivenScores(), case.catalogue)
    [lists] = evaluator.lists(case.shard, plan.cells[-1])
    for user, scores in enumerate(case.scores):
        for turn in range(plan.rounds):
            items = lists.item[(lists.user == user) & (lists.round == turn)].tolist()
            assert len(set(items) & set(scores)) == len(items) == min(k, len(scores))
    values = evaluator.measure(case.shard).values[[not name.startswith("paper") for name in METRICS]]
    np.testing.assert_allclose(values[..., 1], values[..., 0], atol=1e-6)
