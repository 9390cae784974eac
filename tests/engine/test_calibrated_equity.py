import numpy as np
import polars as pl
import pytest

import distfair
from distfair.rerankers.calibrated_equity import CalibratedEquity
from distfair.testing import check_reranker


def test_its_contract():
    check_reranker(CalibratedEquity().with_worth(lambda users, rounds: rounds.gain))


def test_it_keeps_more_accuracy_than_equity_where_some_users_scores_mean_little():
    random, users, items = np.random.default_rng(0), 400, 30
    scores = random.normal(size=(users, items)) * np.tile([[2], [0.1]], (users // 2, 1))
    table = pl.DataFrame({"user": np.arange(users).repeat(items), "item": np.tile(range(items), users)})
    truth = table.filter(random.random(users * items) < 1 / (1 + np.exp(3 - scores.ravel())))
    job = {
        "data": {"truth": truth},
        "model": {"scores": table.with_columns(score=scores.ravel())},
        "evaluate": {"k": 5, "rounds": 30, "optimum_users": 0},
        "sweep": {"rerank": ["equity", "calibrated_equity"]},
    }
    summary = distfair.run(job, workers=0, track=False).summary.filter(segment="all")

    def means(kind, metric):
        return summary.filter(reranker=kind, metric=metric)["mean"].to_numpy()

    half, unchanged = means("none", "unfairness")[0] / 2, means("none", "ndcg")[0]
    plain, calibrated = (
        unchanged - np.interp(half, means(kind, "unfairness")[::-1], means(kind, "ndcg")[::-1])
        for kind in ("equity", "calibrated_equity")
    )
    assert 0 < calibrated < plain / 2

    lists = distfair.recommend(job, "calibrated_equity:0.5").drop("score")
    again = distfair.evaluate(lists, truth=truth).summary.filter(segment="all", metric="ndcg")["mean"].item()
    cell = summary.filter(pl.col("lambda") == 0.5, reranker="calibrated_equity", metric="ndcg")
    assert again == pytest.approx(cell["mean"].item(), abs=1e-6)
