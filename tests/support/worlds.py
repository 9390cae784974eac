"""Small random inputs for the mathematics, without files."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from distfair import components
from distfair.cells import Cell
from distfair.compute.hashing import keys_of
from distfair.compute.sparse import CSR
from distfair.engine.autoencoder import Autoencoder
from distfair.engine.inputs import Catalogue, Plan, Shard
from distfair.engine.providers import tolerance
from tests.support import definitions

ALL_METRICS = components.built_in("metrics")
METRICS = tuple(name for name in ALL_METRICS if not hasattr(components.load("metrics", name), "ON_REQUEST"))


def every_metric(cutoff):
    return (*ALL_METRICS, *(f"{name}@{cutoff}" for name in definitions.ACCURACY))


def rows_of(mappings, width):
    """From one {column: value} or set of columns for each row."""
    mappings = [row if isinstance(row, dict) else dict.fromkeys(row, 1) for row in mappings]
    entries = [(row, column, value) for row, mapping in enumerate(mappings) for column, value in mapping.items()]
    return CSR.from_pairs(*np.array(entries).reshape(-1, 3).T, (len(mappings), width))


def plan_of(noises=(), rerankers=(), **settings):
    cells = [
        Cell(*noise, *reranker) for noise in [("none", None), *noises] for reranker in [("none", None), *rerankers]
    ]
    defaults = {"metrics": METRICS, "k": 4, "rounds": 5, "candidates": 12, "patience": 0.85, "relevance": "softmax"}
    return Plan(tuple(cells), **defaults | settings)


def autoencoder(rng, items, encoder=(16,), decoder=(16,), latent=6):
    def layers(sizes):
        return [(rng.normal(0, 0.5, (b, a)).astype("f"), rng.normal(0, 0.3, b).astype("f")) for a, b in pairwise(sizes)]

    (table, bias), *others = layers([items, *encoder, 2 * latent])
    return Autoencoder([(table.T.copy(), bias), *others], layers([latent, *decoder, items]))


@dataclass
class World:
    owners: list
    histories: list
    truths: list
    scores: list
    catalogue: Catalogue
    shard: Shard

    def literal_metrics(self, user, lists, unchanged, scores, plan):
        """By column. `scores` maps the user's candidates to their scores, and `unchanged` is the list they give."""
        history, truth, k = self.histories[user], self.truths[user], plan.k
        unseen = [item for item in range(len(self.catalogue)) if item not in history]
        found = (
            definitions.accuracy_metrics(lists, truth, k, plan.gain)
            | definitions.popularity_metrics(lists, history, self.catalogue.popularity)
            | definitions.provider_metrics(lists, history, self.owners, self.catalogue.owners.width)
            | definitions.exposure_metrics(lists, unchanged, scores, truth, unseen, k, plan.patience, plan.relevance)
        )
        for cutoff in plan.cutoffs:
            values = definitions.accuracy_metrics(lists, truth, cutoff, plan.gain)
            found |= {f"{name}@{cutoff}": value for name, value in values.items()}
        return found


def world(seed, users=4, items=30, providers=5, most_owners=1, weighted=False, ties=False):
    """Some users have few unseen items or none, some have no truth, and some items have no provider."""
    rng = np.random.default_rng(seed)

    def subset(pool, most):
        return set(rng.permutation(pool)[: rng.integers(most + 1)].tolist())

    owners = [subset(providers, most_owners) or subset(providers, most_owners) for _ in range(items)]
    histories = [
        {item: int(rng.integers(-1, 6)) for item in subset(items, rng.choice([items // 4, 2 * items]))}
        for _ in range(users)
    ]
    unseen = [[item for item in range(items) if item not in history] for history in histories]
    truths = [subset(np.array(pool, int), 8) for pool in unseen]
    draws = rng.integers(1, 5, (users, items)) if ties else rng.normal(5, 1.5, (users, items)).astype("f")
    scores = [{item: float(row[item]) for item in pool} for row, pool in zip(draws, unseen, strict=True)]
    truths = [{item: 1 + (item + user) % 5 for item in truth} for user, truth in enumerate(truths)]
    weights = rng.dirichlet(np.ones(providers)) if weighted and providers else None
    history = rows_of(histories, items)
    popularity = np.bincount(history.columns, minlength=items) / users
    catalogue = Catalogue(keys_of(map(str, range(items)), 0, "item"), rows_of(owners, providers), weights, popularity)
    keys, tau = keys_of(map(str, range(users)), seed, "user"), tolerance(history, catalogue.owners)
    shard = Shard(keys, history, rows_of(truths, items), tau, rows_of(scores, items))
    return World(owners, histories, truths, scores, catalogue, shard)


def small_tables(users=40, items=30, scored=12, seed=0):
    """Scores, rated truth, history and providers, as frames. No two of a user's scores are equal."""
    import polars as pl

    rng = np.random.default_rng(seed)
    scores, truth, history = [], [], []
    for user in range(users):
        order = [f"i{item}" for item in rng.permutation(items)]
        scores += [(f"u{user}", item, float(np.float32(rng.normal()))) for item in order[:scored]]
        truth += [(f"u{user}", item, int(rng.integers(1, 6))) for item in rng.permutation(order[:-5])[: 1 + user % 9]]
        history += [(f"u{user}", item) for item in order[-5:][: 1 + user % 5]]
    providers = [(f"i{item}", f"p{item % 7}") for item in range(items)]
    columns = ["user item score", "user item rating", "user item", "item provider"]
    tables = zip([scores, truth, history, providers], columns, strict=True)
    return [pl.DataFrame(rows, names.split(), orient="row") for rows, names in tables]
