"""`balance` against the online re-rankers in $DISTFAIR_SHARED/bench/online.py, on the same candidates and worth.

The peers know one provider for each item, so for WRMF Amazon Beauty is cut to its branded items, and for Mult-VAE
the items without a brand count as one more. On Last.fm an artist is both item and provider.
"""

import os
import runpy
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from distfair.engine.evaluator import Evaluator
from distfair.engine.users import position_weights
from distfair.execution.session import session_for
from distfair.job.load import load_job
from distfair.pipeline.evaluation import evaluations_of
from distfair.prices.gini import gini

K, LOSSES = 10, (0.02, 0.05, 0.1)


def held_out(rows):
    """A fifth of the rows are truth. Every user is evaluated, since NDCG on a few thousand is too noisy to compare."""
    truth = np.random.default_rng(0).random(len(rows)) < 0.2
    return {"history": rows.filter(~truth), "truth": rows.filter(truth), "unlisted": "skip"}


def jobs(data):
    brands = pl.read_csv(data / "amazon-beauty/brands.csv", infer_schema=False)
    bought = pl.read_csv(data / "amazon-beauty/interactions.csv", infer_schema=False)
    everything = bought.select("item").unique().join(brands, "item", "left").fill_null("unbranded")
    yield "Amazon Beauty, Mult-VAE", {"data": {"interactions": bought, "providers": everything}}
    bought = bought.filter(pl.col("item").is_in(brands["item"].implode()))
    yield "Amazon Beauty, WRMF", {"data": held_out(bought) | {"providers": brands}, "model": {"kind": "wrmf"}}
    plays = pl.read_csv(data / "lastfm-2k/user_artists.dat", separator="\t").select(user="userID", item="artistID")
    plays = plays.filter(pl.len().over("item") >= 5)
    artists = plays.select("item", provider="item").unique()
    yield "Last.fm, EASE", {"data": held_out(plays) | {"providers": artists}, "model": {"kind": "ease"}}


class Problem:
    """Each user's candidates as `balance` saw them, and its lists."""

    def __init__(self, job):
        with session_for(job.cluster) as session, evaluations_of(job, session, job.runs_folder) as evaluations:
            [evaluation] = evaluations.values()
            plan, data = evaluation.fitted()[1].plan, evaluation.dataset
            balance, parts = plan.part("rerankers", "balance"), []
            for batch in Evaluator(plan, evaluation.model.source, data.catalogue).batches(
                data.shards.load(slice(None))
            ):
                if balance.reach:
                    batch = batch.widened(balance.reach(batch.users, batch.catalogue_scores()))
                users = batch.users
                valued = balance.valued(users, users.noiseless)
                order = valued.candidate.long()
                picks = [balance.lists(users, users.noiseless, each, None)[:, 0] for each in plan.strengths("balance")]
                places = np.stack([order.argsort(1).gather(1, each.long()) for each in picks], 1)
                columns = valued.worth, users.items.gather(1, order), users.hit.gather(1, order), users.truth_size
                parts.append([np.asarray(column)[users.count.numpy() >= K] for column in (*columns, places)])
        worth, items, self.hit, self.truth_size, self.balanced = map(np.concatenate, zip(*parts, strict=True))
        self.worth, self.owner = worth / worth[:, :K].mean(), data.catalogue.owners.columns[items]
        self.providers = data.catalogue.owners.width
        self.unchanged = self.measure(np.tile(np.arange(K), (len(worth), 1)))

    def measure(self, places):
        """NDCG, mean worth and provider Gini."""
        _, discount, attention = position_weights(K, 0.85)[:, :K]
        hits, worth, owners = (np.take_along_axis(part, places, 1) for part in (self.hit, self.worth, self.owner))
        ndcg = hits @ discount / discount.cumsum()[self.truth_size.clip(max=K) - 1]
        exposure = np.bincount(owners.ravel(), np.tile(attention, len(places)), self.providers)
        return np.array(
            [ndcg[self.truth_size > 0].mean(), (worth @ attention).mean(), *gini(exposure[None], self.providers)]
        )

    def gini_at_losses(self, lists):
        """Where a curve, from mild to strong, first passes each loss of NDCG, and then 5% of worth; or at its end."""
        points = [self.unchanged]
        for places in lists:
            points.append(self.measure(places))
            if (1 - points[-1][:2] / self.unchanged[:2] > (LOSSES[-1], 0.05)).all():
                break
        points = np.array(points)
        losses = np.maximum.accumulate(1 - points[:, :2] / self.unchanged[:2])
        return np.append(np.interp(LOSSES, losses[:, 0], points[:, 2]), np.interp(0.05, losses[:, 1], points[:, 2]))


def compare(name, problem, online):
    given = problem.worth, problem.owner, problem.providers, K
    peers = [
        problem.gini_at_losses(online["lists"](*given, bonus) for bonus in bonuses)
        for _, bonuses in online["curves"](problem.providers)
    ]
    print(f"{name}: {len(problem.worth):,} users, {problem.providers:,} providers, Gini {problem.unchanged[2]:.3f}")
    print("  balance          ", problem.gini_at_losses(problem.balanced.swapaxes(0, 1)).round(3))
    print("  best online curve", np.min(peers, 0).round(3), flush=True)


def main(device):
    shared = Path(os.environ["DISTFAIR_SHARED"])
    online = runpy.run_path(shared / "bench/online.py")
    print(f"Provider Gini at {', '.join(f'{loss:.0%}' for loss in LOSSES)} of held-out NDCG, and at 5% of worth")
    with tempfile.TemporaryDirectory() as runs:
        settings = {"runs": runs, "cluster": {"workers": 0, "device": device}, "sweep": {"rerank": ["balance"]}}
        for name, job in jobs(shared / "data"):
            compare(name, Problem(load_job(job | settings)), online)
