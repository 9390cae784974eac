"""Mistakes that evaluators are known for. tests/engine and tests/data hold those that concern one layer alone."""

import math
import re

import polars as pl
import pytest

import distfair
from distfair.engine.evaluator import Evaluator
from tests.benchmarks.workload import generate


def table(columns, *rows):
    return pl.DataFrame(rows, columns.split(), orient="row")


SCORES = table("user item score", (1, 7, 3.0), (1, 8, 2.0), (1, 9, 1.0), (2, 7, 1.0), (2, 8, 2.0), (2, 9, 3.0))
TRUTH = table("user item", ("1", "7"), ("2", "7"))


def values(measures, metric):
    return measures.users[metric].to_list()


def test_ids_that_are_numbers_here_and_text_there_still_match():
    assert values(distfair.evaluate(SCORES, truth=TRUTH), "ndcg") == [1, 0.5]


def test_a_user_with_no_list_counts_as_a_miss_and_one_with_no_truth_does_not_count():
    found = distfair.evaluate(SCORES, truth=table("user item", ("1", "7"), ("stranger", "8")))
    assert values(found, "ndcg") == [1, None, 0]
    assert found.summary.filter(segment="all", metric="ndcg").select("mean", "n").row(0) == (0.5, 2)


def test_no_user_vanishes_and_having_no_list_is_not_fair():
    lists = table("user item rank", (1, 7, 1), (1, 8, 2))
    found = distfair.evaluate(lists, truth=TRUTH, scores=SCORES)
    assert values(found, "unfairness")[1] is None and values(found, "ndcg") == [1, 0]
    with pytest.raises(distfair.InputError, match="no score for user '3'"):
        distfair.evaluate(lists.vstack(table("user item rank", (3, 7, 1))), truth=TRUTH, scores=SCORES)
    reranked = distfair.rerank(SCORES, "none", history=table("user item", (1, 7)))
    assert reranked.select("user", "item").rows() == [(1, 8), (1, 9), (2, 9), (2, 8), (2, 7)]


def test_a_policy_that_needs_rounds_says_so_when_it_gets_one(capsys):
    distfair.rerank(SCORES, "equity:0.4")
    assert "more rounds" in capsys.readouterr().err


def test_lists_tell_of_prices_for_one_user_and_of_an_unmet_quota(capsys):
    brands = table("item brand tier", (7, "a", "large"), (8, "b", "large"), (9, "c", "small"))
    distfair.rerank(SCORES, "balance:0.2", providers=brands, k=2)
    assert "fitted on one" not in capsys.readouterr().err
    distfair.rerank(SCORES.filter(user=1), "balance:0.2", providers=brands, k=2)
    assert "fitted on one" in capsys.readouterr().err
    job = {"data": {"providers": {"path": brands, "groups": ["tier"]}}, "model": {"scores": SCORES}}
    sweep = {"rerank": [{"kind": "quota", "floors": {"tier=small": 0.9}}]}
    distfair.recommend(job | {"sweep": sweep, "evaluate": {"k": 2}}, "quota:1")
    assert "does not meet its quota" in capsys.readouterr().err


def test_a_graded_gain_without_ratings_is_said_to_be_binary():
    assert "each hit has gain 1" in distfair.evaluate(SCORES, truth=TRUTH, gain="rating").data.notes[-1]
    named = distfair.evaluate(SCORES, truth=TRUTH.with_columns(liking=2), gain="rating", columns={"rating": "liking"})
    assert "gain 1" not in " ".join(named.data.notes)


def test_a_metric_across_lists_can_be_asked_for_like_any_other():
    found = distfair.evaluate(SCORES, truth=TRUTH, metrics=["item_gini", "mrr"])
    assert found.summary.equals(distfair.evaluate(SCORES, truth=TRUTH, metrics=["mrr"]).summary)
    assert "item_gini" in found.summary["metric"]
    with pytest.raises(distfair.InputError, match="item_gini needs sums of exposure"):
        distfair.run({"model": {"scores": SCORES}, "evaluate": {"metrics": ["item_gini"], "exposure": False}})


def test_errors_of_a_call_speak_of_its_arguments():
    calls = [
        (lambda: distfair.rerank(SCORES, "far:1"), "Give providers"),
        (lambda: distfair.evaluate(SCORES, k=0), "^k"),
        (lambda: distfair.evaluate(SCORES, truth=TRUTH, min_rating=3), "remove min_rating"),
        (lambda: distfair.evaluate(5), "^lists"),
    ]
    for call, words in calls:
        with pytest.raises(distfair.InputError, match=words) as refusal:
            call()
        assert not re.search(r"job|data\.|evaluate\.|--", str(refusal.value))


def test_repeated_truth_cannot_lift_ndcg_above_1():
    assert values(distfair.evaluate(SCORES, truth=pl.concat([TRUTH] * 3)), "ndcg") == [1, 0.5]


def test_constant_scores_earn_no_marks_and_nan_is_refused():
    found = distfair.evaluate(SCORES.with_columns(score=1.0), truth=table("user item", (1, 9), (2, 9)), k=2)
    assert (values(found, "ndcg"), values(found, "ndcg_quality")) == ([0, 0], [None, None])
    with pytest.raises(distfair.InputError, match="not a finite number"):
        distfair.evaluate(SCORES.with_columns(score=math.nan), truth=TRUTH)


def test_a_list_is_not_sorted_again_before_it_is_measured():
    lists = SCORES.with_columns(rank=pl.Series([3, 2, 1, 1, 2, 3]))
    assert values(distfair.evaluate(lists, truth=TRUTH), "ndcg") == [0.5, 1]


def test_unfairness_counts_every_round():
    scores = table("user item score", (1, "a", 0.0), (1, "b", 0.0))
    taking_turns = table("user round rank item", (1, 1, 1, "a"), (1, 2, 1, "b"))
    assert values(distfair.evaluate(taking_turns, scores=scores), "unfairness") == [0]
    assert values(distfair.evaluate(taking_turns[:1], scores=scores), "unfairness") == [0.5]


def test_an_item_without_a_provider_joins_none():
    providers = table("item provider", (8, "first"), (9, "second"))
    found = distfair.evaluate(SCORES, providers=providers, k=1)
    assert values(found, "apcr") == [0, 0.5]
    assert found.providers["slots"].to_list() == [0, 1]
    assert distfair.rerank(SCORES, "far:100", providers=providers).filter(user=1)["item"].to_list() == [8, 9, 7]


@pytest.mark.parametrize("cell", ["far:-1", "far:nan", "far:much", "far"])
def test_a_bad_lambda_is_not_replaced(cell):
    with pytest.raises(distfair.InputError, match="cell"):
        distfair.rerank(SCORES, cell, providers=table("item provider", (8, "first")))


def test_the_whole_catalogue_is_ranked_a_block_at_a_time():
    setup = generate(1, items=50_000).setup("noise", candidates=50_000, rounds=100_000)
    evaluator = Evaluator(setup.plan, setup.model, setup.catalogue)
    block = next(next(evaluator.batches(generate(4, items=50_000).shard)).rounds("gaussian", 1.0))
    assert block.scores.shape[2] == 50_000 and block.scores.nbytes <= 2**24


def test_with_all_candidates_noise_can_bring_in_any_item(project):
    near, far = (
        distfair.recommend(project.job(evaluate={"candidates": candidates}), "gaussian:4") for candidates in (10, "all")
    )
    distinct = [lists.group_by("user").agg(pl.n_unique("item"))["item"].max() for lists in (near, far)]
    assert distinct[0] <= 10 < distinct[1]
    assert far.join(project.history, on=["user", "item"]).is_empty()
