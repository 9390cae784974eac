"""Test vectors for an exported policy: made-up requests, and the evaluator's lists for them.

They are made up so that an export holds nothing of any user.
"""

from typing import Any

import numpy as np

from distfair.compute.sparse import CSR
from distfair.engine.evaluator import Evaluator
from distfair.engine.inputs import Catalogue, Plan, Shard
from distfair.engine.providers import tolerance
from distfair.engine.sources import GivenScores, Traits
from distfair.execution.arithmetic import repeatable_arithmetic

VECTORS, HISTORY, MOST_ITEMS = 16, 8, 2000


class _AllScores(GivenScores):
    """A request holds every item that can be listed, so a policy may reach for any of them."""

    traits = Traits()


def make_vectors(
    plan: Plan, catalogue: Catalogue, items: list[str], mean: float, spread: float
) -> list[dict[str, Any]]:
    """For the plan's last cell. Scores have about this mean and spread."""
    random, shape = np.random.default_rng(0), (VECTORS, len(items))
    seen = min(HISTORY, len(items) // 4)
    # From a request that cannot fill a list, to one with more items than the policy looks at.
    sizes = np.geomspace(max(plan.k // 2, 1), min(4 * plan.candidates, MOST_ITEMS), VECTORS).round().astype(int)
    drawn = [random.choice(len(items), min(seen + size, len(items)), replace=False) for size in sizes]

    def matrix(rows: list[np.ndarray], values: np.ndarray) -> CSR:
        users = np.repeat(np.arange(VECTORS), [len(row) for row in rows])
        return CSR.from_pairs(users, np.concatenate(rows), values[: len(users)], shape)

    history = matrix([row[:seen] for row in drawn], random.integers(1, 6, VECTORS * seen))
    # These scores are float32, which cannot hold every spread, or a mean that is far larger.
    spread = spread if 1e-20 < spread < 1e20 else 1.0
    level = mean if abs(mean) < 100 * spread else 0.0
    scores = matrix([row[seen:] for row in drawn], level + spread * random.standard_normal(VECTORS * MOST_ITEMS))
    shard = Shard(
        np.zeros(VECTORS, np.uint64), history, CSR.empty(*shape), tolerance(history, catalogue.owners), scores
    )
    lists: list[list[str]] = [[] for _ in range(VECTORS)]
    with repeatable_arithmetic():
        for rows in Evaluator(plan, _AllScores(), catalogue).lists(shard, plan.cells[-1]):
            for user, item in zip(rows.user, rows.item, strict=True):
                lists[user].append(items[item])
    vectors = []
    for user in range(VECTORS):
        scored, past = scores[user : user + 1], history[user : user + 1]
        request = {"items": [items[item] for item in scored.columns], "scores": scored.values.tolist()}
        ratings = {items[item]: rating for item, rating in zip(past.columns, past.values.tolist(), strict=True)}
        vectors.append(request | {"history": ratings, "list": lists[user]})
    return vectors
