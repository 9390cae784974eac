"""The sweep job with one thing changed at a time, and what single features cost."""

from distfair.planning import cost
from tests.benchmarks.engine import Engine, in_turns
from tests.benchmarks.workload import generate

SLOW_LAMBDAS = [(kind, 1.3**step / 2000) for kind in ("far", "pfar") for step in range(41)]
ONE_ROUND = {"noises": [], "rerankers": []}
SHAPES = {
    "as benchmarked": ({}, {}),
    "3 of 20 providers an item": ({"providers": 20, "providers_per_item": 3, "skew": 0.7}, {}),
    "3 of 2,000 providers an item": ({"providers": 2000, "providers_per_item": 3, "skew": 1}, {}),
    "2,000 providers": ({"providers": 2000, "skew": 1}, {}),
    "50,000 providers, 200,000 items": ({"providers": 68_000, "skew": 0.75, "items": 200_000}, {}),
    "200,000 items": ({"items": 200_000}, {}),
    "lambdas over five decades": ({}, {"rerankers": SLOW_LAMBDAS}),
    "k = 100": ({}, {"k": 100}),
    "1,000 candidates": ({}, {"candidates": 1000}),
    "1,000 rounds": ({}, {"rounds": 1000}),
    "all 20,108 candidates": ({}, {"candidates": 20_108}),
    "only the baseline cell": ({}, ONE_ROUND),
    "that and one gaussian cell": ({}, ONE_ROUND | {"noises": [("gaussian", 1.0)]}),
    "that and one gumbel cell": ({}, ONE_ROUND | {"noises": [("gumbel", 1.0)]}),
    "that and one equity cell": ({}, ONE_ROUND | {"rerankers": [("equity", 0.5)]}),
    "that and 20 equity cells": ({}, ONE_ROUND | {"rerankers": [("equity", step / 10) for step in range(1, 21)]}),
}
SECONDS = {"cpu": 4, "cuda": 40}  # of estimated work for each timing


def main(device):
    print(f"{'sweep':34}{'providers':>10}{'users':>8}{'µs/user':>10}{'relative':>10}{'core-µs estimated':>19}")
    first = None  # the unchanged job, which takes turns with each other one
    for name, (data, changes) in SHAPES.items():
        setup = generate(1, **data).setup("sweep", **changes)
        estimate = cost.seconds_per_user(setup.plan, setup.model.traits)
        users = 1 << max(6, int(SECONDS[device] / estimate).bit_length() - 1)
        workload = generate(users, **data)
        engine = Engine(workload.setup("sweep", **changes), workload.shard, device)
        engine.evaluate(8)
        first, providers = first or (engine, users), workload.catalogue.owners.width
        usual, seconds = in_turns(first, (engine, users))
        print(
            f"{name:34}{providers:10,}{users:8,}{seconds * 1e6:10,.0f}{seconds / usual:10.2f}{estimate * 1e6:19,.0f}",
            flush=True,
        )
