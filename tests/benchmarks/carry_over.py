"""How much of balance's gain is left for new users, and after the model is trained again. On Amazon Beauty."""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from distfair.engine.evaluator import Evaluator
from distfair.execution.session import session_for
from distfair.job.load import load_job
from distfair.pipeline.evaluation import evaluations_of
from distfair.prices.gini import gini
from distfair.prices.holders import as_matrix
from tests.benchmarks.frontier import jobs

USERS = (2000, 6000, 22_000)


def evaluated(job, **changes):
    job = load_job(job, changes)
    with session_for(job.cluster) as session, evaluations_of(job, session, job.runs_folder) as evaluations:
        [evaluation] = evaluations.values()
        data = evaluation.dataset
        return evaluation.fitted()[1], evaluation.model.source, data.catalogue, data.shards.load(slice(None))


def ginis(plan, source, catalogue, users):
    """Of the unchanged lists, and of the plan's one setting."""
    items, sums = Evaluator(replace(plan, metrics=("ndcg",)), source, catalogue).measure(users).exposure
    return gini((as_matrix(catalogue.owners[items]).T @ sums[:, 1]).T, catalogue.owners.width).round(3)


def main(device, runs=None):
    job = dict(jobs(Path(os.environ["DISTFAIR_SHARED"]) / "data"))["Amazon Beauty, WRMF"]
    with tempfile.TemporaryDirectory() as folder:
        job |= {"runs": runs or folder, "cluster": {"workers": 0, "device": device}}
        job |= {"sweep": {"rerank": [{"kind": "balance", "lambda": 0.32}]}}
        for users in USERS:
            fitted, *today = evaluated(job, **{"evaluate.users": users})
            share = fitted.tables["price_fits"]["carry_over"][0]
            print(f"{users / 2 / today[1].owners.width:.1f} users for each provider: {share:.0%} carries over")
        print("Gini without and with prices that were fitted on this model:", ginis(fitted.plan, *today))
        history = job["data"]["history"]
        earlier = history.filter(np.random.default_rng(1).random(len(history)) < 0.95)
        stale, *_ = evaluated(job, **{"data.history": earlier, "evaluate.users": users})
        print("With those of a model that was trained on 5% fewer rows:", ginis(stale.plan, *today))
