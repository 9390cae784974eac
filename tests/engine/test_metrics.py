"""Metrics through the public interface: against ranx, and where a wrong one once misled."""

import json
import os
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from scipy.special import softmax

import distfair
from tests.support.worlds import small_tables

SCORES, TRUTH, HISTORY, PROVIDERS = small_tables()
IN_RANX = {"precision": "precision", "hit_rate": "hit_rate", "mrr": "mrr", "map": "map", "full_recall": "recall"}
NDCG_IN_RANX = {"binary": "ndcg", "rating": "ndcg", "exponential": "ndcg_burges"}


def job(scores=SCORES, **sections):
    fixed = {"data": {"truth": TRUTH}, "model": {"scores": scores}, "tracking": {"enabled": False}}
    return fixed | {"cluster": {"workers": 0}} | sections


def ranked(scores):
    return scores.select("user", "item", rank=pl.col("score").rank("ordinal", descending=True).over("user"))


@pytest.fixture(scope="module")
def in_ranx():
    """Each user's values. ranx runs uncompiled, in a process of its own, as compiling it takes a minute."""
    program = """
import json, sys, ranx
scores, truths, names = json.load(sys.stdin)
def values(truth):
    run = ranx.Run(scores)
    ranx.evaluate(ranx.Qrels(truth), run, names)
    return run.scores
json.dump([values(truth) for truth in truths], sys.stdout, default=float)
"""

    def nested(table, values):
        rows = table.group_by("user").agg("item", values.alias("values")).rows()
        return {user: dict(zip(items, numbers, strict=True)) for user, items, numbers in rows}

    truths = [nested(TRUTH, pl.col("rating").clip(1, most)) for most in (1, 5)]
    names = [f"{name}@{k}" for name in [*IN_RANX.values(), "ndcg", "ndcg_burges"] for k in (1, 3, 8)]
    given = json.dumps([nested(SCORES, pl.col("score")), truths, names])
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    done = subprocess.run([sys.executable, "-c", program], input=given, env=environment, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("gain", NDCG_IN_RANX)
@pytest.mark.parametrize("form", [lambda scores: scores, ranked], ids=["scores", "lists"])
def test_accuracy_equals_that_of_ranx(in_ranx, gain, form):
    users = distfair.evaluate(form(SCORES), truth=TRUTH, k=[1, 3, 8], metrics=list(IN_RANX), gain=gain).users
    sizes = users.join(TRUTH.group_by("user").len(), on="user", maintain_order="left")["len"].to_numpy()
    for ours, theirs in (IN_RANX | {"ndcg": NDCG_IN_RANX[gain], "recall": "recall"}).items():
        for k in (1, 3, 8):
            expected = np.array([in_ranx[gain != "binary"][f"{theirs}@{k}"][user] for user in users["user"]])
            if ours in ("map", "recall"):  # ranx divides by the truth's size, and we by min(k, that size).
                expected *= sizes / np.minimum(sizes, k)
            np.testing.assert_allclose(users[f"{ours}@{k}"], expected, atol=1e-6, rtol=0, err_msg=f"{ours}@{k}")
        assert users[ours].equals(users[f"{ours}@8"], check_names=False)


def test_only_the_usual_metrics_and_those_asked_for_are_computed():
    rules = [{"metric": "hit_rate@2", "min": 0}]
    options = {"k": 5, "metrics": ["mrr"], "optimum_users": 0}
    result = distfair.run(job(evaluate=options, sweep={}, gate={"rules": rules}))
    assert {"mrr", "hit_rate@2", "ndcg", "popularity"} <= result.record.metrics.keys()
    assert not {"map", "precision", "novelty", "miscalibration", "ndcg@2"} & result.record.metrics.keys()
    for metric, words in [("mrr@6", "from 1 to 5"), ("apcr@2", "whole lists"), ("mr", "did you mean mrr")]:
        with pytest.raises(distfair.InputError, match=words):
            distfair.run(job(evaluate={"k": 5, "metrics": [metric]}))


def test_a_user_with_no_list_is_not_counted_as_fair():
    lists = ranked(SCORES).filter(pl.col("rank") <= 3, pl.col("user") != "u7")
    [user] = distfair.evaluate(lists, scores=SCORES, truth=TRUTH, metrics=["mrr"]).users.filter(user="u7").to_dicts()
    assert user["unfairness"] is user["ee_disparity"] is user["ee_loss"] is None
    assert user["ndcg"] == user["mrr"] == user["ndcg_quality"] == 0


def test_a_gap_in_the_ranks_is_an_empty_place_in_run_evaluate_and_rerank():
    ranks = ranked(SCORES).filter(pl.col("rank") != 2)
    hits = ranks.filter(pl.col("rank") <= 4).join(TRUTH, on=["user", "item"])
    expected = hits.group_by("user").agg(mrr=1 / pl.col("rank").min())["mrr"].sum() / SCORES["user"].n_unique()
    settings = {"k": 4, "metrics": ["mrr"]}
    run = distfair.run(job(ranks, evaluate=settings, sweep={}))
    lists = distfair.rerank(ranks, "none", k=4)
    assert set(lists["rank"]) == set(distfair.rerank(ranks, "far:5", k=4, providers=PROVIDERS)["rank"]) == {1, 3, 4}
    for result in (run, *(distfair.evaluate(each, truth=TRUTH, **settings) for each in (ranks, lists.drop("score")))):
        assert result.summary.filter(metric="mrr", segment="all")["mean"].item() == pytest.approx(expected)


@pytest.mark.parametrize("unit", [1, 1e-12, 1e38])
def test_gumbel_noise_samples_the_plackett_luce_model_at_its_scale(unit):
    scores, rounds = np.array([3.0, 2.5, 1.0, 0.0]), 20_000
    table = pl.DataFrame({"user": "u", "item": range(4), "score": scores * unit})
    for scale in (0.5, 2):
        lists = distfair.rerank(table, f"gumbel:{scale * unit}", k=2, rounds=rounds)["item"].to_numpy().reshape(-1, 2)
        chance = softmax(scores / scale)
        expected = np.outer(chance / (1 - chance), chance) * (1 - np.eye(4))
        seen = np.bincount(lists @ [4, 1], minlength=16).reshape(4, 4) / rounds
        assert (abs(seen - expected) <= 4 * np.sqrt(expected / rounds)).all()
