"""Whole runs on a GPU against the same runs on the CPU."""

import numpy as np
import polars as pl
import pytest
import torch

import distfair
from distfair.compute import hardware
from distfair.job.model import kinds
from tests.support.markets import Market
from tests.support.project import SMALL_VAE, assert_same_results
from tests.support.worlds import ALL_METRICS

pytestmark = pytest.mark.skipif(hardware.gpu_problem() is not None, reason="needs a GPU and numba-cuda")

GPU, CELL = "cuda", ["noise", "scale", "reranker", "lambda"]
PRICED = [{"kind": "balance", "lambda": [0.1, 0.6]}, {"kind": "quota", "floors": {"tier=small": 0.3}}]


def on(device, job, **cluster):
    return job | {"cluster": job["cluster"] | {"device": device} | cluster}


def assert_agree(job, tolerance):
    cpu, gpu = (distfair.run(on(device, job), out=name) for name, device in [("cpu", "cpu"), ("gpu", GPU)])
    assert "GPU" in gpu.record.hardware
    for table, key, column in [("summary", ["segment", "metric"], "mean"), ("groups", ["group"], "exposure")]:
        both = cpu.table(table).join(gpu.table(table), on=CELL + key, nulls_equal=True)
        assert len(both) == len(cpu.table(table)) > 0
        both = both.filter(segment="all") if table == "summary" else both
        np.testing.assert_allclose(both[f"{column}_right"], both[column], tolerance, tolerance)
    return gpu


def test_mult_vae_with_every_metric_at_two_cut_offs(project):
    job = project.job(evaluate={"metrics": list(ALL_METRICS), "k": [3, 5]})
    job["data"]["providers"] = {
        "path": project.frames["providers"].with_columns(tier=pl.lit("one")),
        "groups": ["tier"],
    }
    assert_agree(job, 1e-3)


@pytest.mark.parametrize("kind", [kind for kind in kinds() if kind != "mult-vae"])
def test_each_kind_of_model(kind):
    sweep = {"kind": "far", "lambda": 1}, {"kind": "calibrated_equity", "lambda": 0.5}, PRICED[0]
    assert_agree(Market(users=600, items=80).job(*sweep, model={"kind": kind}, rounds=5), 0.01)


@pytest.mark.parametrize("owners", ["one", "several"])
@pytest.mark.parametrize("form", ["scores", "embeddings"])
def test_prices_under_noise_and_the_lists_that_they_make(form, owners):
    market = Market(users=600, owners=owners)
    model = market.embeddings() if form == "embeddings" else None
    job = market.job(*PRICED, noise=["none", {"kind": "gumbel", "scale": 0.3}], model=model, rounds=4)
    assert assert_agree(job, 0.01).table("quotas")["met"].all()
    cpu, gpu = (distfair.recommend(on(device, job), "balance:0.6") for device in ("cpu", GPU))
    assert (cpu["item"] == gpu["item"]).mean() > 0.95


class SumOfItems(torch.nn.Module):
    def __init__(self, market):
        super().__init__()
        self.items, self.vectors = market.items.tolist(), torch.nn.Parameter(torch.tensor(market.item_vectors).float())

    def forward(self, users, history):
        return (history @ self.vectors) @ self.vectors.T


def test_a_torch_module():
    market = Market()
    assert_agree(market.job({"kind": "far", "lambda": 1}, PRICED[0], model={"callable": SumOfItems(market)}), 0.01)


def test_training_repeats_itself_and_is_as_accurate_as_on_the_cpu(project):
    job, places = project.job(model=SMALL_VAE, sweep={}), {"cpu": "cpu", "gpu": GPU, "again": GPU}
    runs = [distfair.run(on(device, job) | {"runs": name}, out=f"{name}/run") for name, device in places.items()]
    cpu, gpu, _ = (run.summary.filter(pl.col("segment") == "all", metric="ndcg")["mean"].item() for run in runs)
    assert gpu > 0.85 * cpu
    assert_same_results("gpu/run", "again/run")


def test_actors_that_share_the_card_change_no_bit():
    market = Market(users=600)
    job = market.job({"kind": "far", "lambda": 1}, *PRICED, model=market.embeddings(), cluster={"shard_users": 64})
    distfair.run(on(GPU, job), out="alone")
    assert "Ray GPU actor" in distfair.run(on(GPU, job, workers=2), out="shared").record.hardware
    assert_same_results("alone", "shared")
