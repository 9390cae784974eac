"""The papers' findings, and our own, on public data."""

import numpy as np
import polars as pl
import pytest

import distfair

pytestmark = pytest.mark.slow
QUICK = {"workers": 0, "track": False}


def data_of(shared, name):
    folder = shared / "data" / name
    if name == "amazon-beauty":
        return {"interactions": folder / "interactions.csv", "providers": folder / "brands.csv"}
    return {"interactions": folder, "providers": folder / "movies.csv", "min_rating": 4, "heldout_users": 100}


@pytest.mark.parametrize(("name", "least_ndcg"), [("ml-latest-small", 0.28), ("amazon-beauty", 0.091)])
def test_the_default_job(shared, name, least_ndcg):
    run = distfair.run({"data": data_of(shared, name)}, **QUICK)
    assert run.record.model.accuracy["mult-vae"]["ndcg_100"] > least_ndcg
    paper = run.summary.filter(pl.col("noise").is_in(["none", "gaussian"]), metric="paper_unfairness", segment="all")
    assert paper["mean"].is_sorted(descending=True)
    assert run.budget.filter(pl.col("reranker") != "equity", segment="all")["gain"].min() > 0.1
    equity = run.optimum_shares.filter(reranker="equity").drop_nulls("share").sort("ndcg_quality")
    assert np.interp([0.95, 0.9], equity["ndcg_quality"], equity["share"]).min() >= 0.95


@pytest.mark.parametrize("kind", ["item-knn", "user-knn", "wrmf", "rank-als"])
def test_the_slides_recommenders(shared, kind):
    data = data_of(shared, "ml-latest-small") | {"providers": {"random": 10}}
    run = distfair.run({"data": data, "model": {"kind": kind}, "sweep": {"rerank": ["far", "pfar"]}}, **QUICK)
    assert run.record.model.accuracy[kind]["ndcg_100"] > run.record.model.accuracy["popularity"]["ndcg_100"]
    assert run.budget.filter(segment="all")["gain"].min() > 0.1
