"""Users, items and providers of unequal popularity, with the true chance that each user takes each item."""

import json

import numpy as np
import polars as pl

from distfair.job.load import load_cell
from distfair.runs.run import is_cell


class Market:
    """`owners` is `one` for each item, `some` if a fifth have none, or `several` for up to three."""

    def __init__(self, users=300, items=40, providers=6, owners="one", seed=0):
        rng = np.random.default_rng(seed)
        self.users, self.items = (
            np.array([f"{kind}{n:04}" for n in range(size)]) for kind, size in (("u", users), ("i", items))
        )
        self.user_vectors, self.item_vectors = rng.normal(0, 0.6, (users, 4)), rng.normal(0, 0.7, (items, 4))
        self.user_vectors[:, 0], self.item_vectors[:, 0] = 1, np.linspace(1.5, -1.5, items)
        # Few bits, so that every way to multiply them gives the same scores.
        self.user_vectors, self.item_vectors = (
            np.round(part * 256) / 256 for part in (self.user_vectors, self.item_vectors)
        )
        self.scores = self.user_vectors @ self.item_vectors.T
        self.chance = 1 / (1 + np.exp(3 - self.scores))
        self.seen = rng.random(self.scores.shape) < 0.08
        self.taken = (rng.random(self.scores.shape) < self.chance) & ~self.seen
        self.holds = np.eye(providers, dtype=bool)[np.arange(items) * providers // items]
        if owners != "one":
            self.holds[2::5] = False
        if owners == "several":
            self.holds |= rng.random(self.holds.shape) < 0.7 / providers
        self.providers = np.array([f"p{n:03}" for n in range(providers)])
        self.small = np.arange(providers) >= providers // 2

    def pairs(self, marks):
        users, items = np.nonzero(marks)
        return pl.DataFrame({"user": self.users[users], "item": self.items[items]})

    def provider_table(self, weighted=False):
        items, owners = np.nonzero(self.holds)
        columns = {"item": self.items[items], "provider": self.providers[owners]}
        columns["tier"] = np.where(self.small[owners], "small", "large")
        return pl.DataFrame(columns | ({"weight": 1.0 + owners % 3} if weighted else {}))

    def score_table(self):
        return self.pairs(~self.seen).with_columns(score=self.scores[~self.seen])

    def embeddings(self):
        return {
            "user_embeddings": pl.DataFrame({"user": self.users, "embedding": self.user_vectors.tolist()}),
            "item_embeddings": pl.DataFrame({"item": self.items, "embedding": self.item_vectors.tolist()}),
        }

    def job(self, *rerank, noise=("none",), model=None, data=(), cluster=(), weighted=False, **evaluate):
        providers = {"path": self.provider_table(weighted), "groups": ["tier"]}
        tables = {"history": self.pairs(self.seen), "truth": self.pairs(self.taken), "providers": providers}
        return {
            "data": {name: table for name, table in (tables | dict(data)).items() if table is not None},
            "model": model or {"scores": self.score_table()},
            "evaluate": {"rounds": 1, "candidates": 12, "k": 3, "optimum_users": 0} | evaluate,
            "sweep": {"noise": list(noise), "rerank": list(rerank)},
            "cluster": {"workers": 0, "device": "cpu"} | dict(cluster),
            "tracking": {"enabled": False},
        }

    def places(self, ids):
        """Of users or of items."""
        return np.array([int(name[1:]) for name in ids])

    def exposure(self, lists, k=3):
        """Each item's share of the attention of full lists."""
        attention = attention_of(k)[lists["rank"].to_numpy() - 1]
        return np.bincount(self.places(lists["item"]), attention, len(self.items)) / attention.sum()


def attention_of(k):
    return 0.85 ** np.arange(k) / (0.85 ** np.arange(k)).sum()


def literal_gini(amounts):
    return np.abs(amounts[:, None] - amounts).sum() / (2 * len(amounts) * amounts.sum())


def row_of(run, table, cell, **filters):
    [row] = run.table(table).filter(is_cell(load_cell(cell)), **filters).iter_rows(named=True)
    return row


def mean_of(run, metric, cell="none"):
    return row_of(run, "summary", cell, segment="all", metric=metric)["mean"]


def literal_worth(run, cell, ranked):
    """Of the usual candidates, from their scores [users, candidates] in falling order."""
    model = json.loads(row_of(run, "serving_policies", cell)["policy"])["worth"]
    mean, spread = ranked.mean(1, keepdims=True), ranked.std(1, keepdims=True)
    logit = (
        model["constant"]
        + model["deviation"] * (ranked - mean)
        + model["standardised"] * (ranked - mean) / spread
        + model["log_rank"] * np.log(np.arange(1, ranked.shape[1] + 1))
        + model["mean"] * mean
        + model["log_spread"] * np.log(spread)
    )
    return 1 / (1 + np.exp(-logit)) / model["unit"], model["unit"]
