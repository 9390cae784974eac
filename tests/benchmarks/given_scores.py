"""The engine alone on outside scores, on one thread: one cell, one user, and each policy of the default sweep."""

import time

import numpy as np

from distfair.compute.hashing import keys_of
from distfair.compute.sparse import CSR
from distfair.engine.evaluator import Evaluator
from distfair.engine.inputs import Catalogue, Shard
from distfair.engine.providers import tolerance
from distfair.engine.sources import GivenScores
from distfair.execution.arithmetic import repeatable_arithmetic
from distfair.job.load import load_job
from distfair.planning.plan import make_plan

ITEMS, PROVIDERS, SCORES = 40_000, 2000, 100


def generate(users):
    """Each user has 100 scores, 10 items of truth and 20 of history."""
    random = np.random.default_rng(0)
    items = np.cumsum(random.integers(1, ITEMS // 125, (users, 125), np.int32), 1, np.int32)

    def rows(columns, values):
        return CSR(np.arange(users + 1) * len(columns), items[:, columns].ravel(), values.ravel(), ITEMS)

    places = np.arange(125)
    history = rows(places[:120:6], np.ones((users, 20), np.float32))
    unseen = np.setdiff1d(places, places[:120:6])
    truth = rows(np.append(unseen[:100:20], unseen[100:]), np.ones((users, 10), np.float32))
    scores = rows(unseen[:SCORES], random.standard_exponential((users, SCORES), np.float32))
    owners = CSR.from_pairs(np.arange(ITEMS), random.zipf(1.3, ITEMS) % PROVIDERS, None, (ITEMS, PROVIDERS))
    popularity = np.bincount(history.columns, minlength=ITEMS) / users
    catalogue = Catalogue(keys_of(list(map(str, range(ITEMS))), 0, "item"), owners, popularity=popularity)
    keys = random.integers(0, 2**63, users, np.uint64)
    return catalogue, Shard(keys, history, truth, tolerance(history, owners), scores)


def plan_for(catalogue, shard, evaluate=None, **options):
    data = {name: f"{name}.parquet" for name in ("providers", "history", "truth")}  # Named, but never opened.
    job = load_job({"data": data, "model": {"scores": "scores.parquet"}, "evaluate": evaluate or {}})
    return make_plan(job, GivenScores(), catalogue, lambda n: shard[:n], SCORES, **options)


def seconds(work, repeats=5):
    """The median, after a first call that compiles."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times[1:]))


def per_user(plan, catalogue, shard, device):
    evaluator = Evaluator(plan, GivenScores(), catalogue, device)
    shards = [shard[first : first + 16_384] for first in range(0, len(shard), 16_384)]
    return seconds(lambda: [evaluator.measure(each) for each in shards], 3) / len(shard)


def main(device):
    catalogue, shard = generate(150_000)
    one_cell, sweep = plan_for(catalogue, shard, cells=[], without=["ranks"]), plan_for(catalogue, shard)
    # Prices are fitted in a stage of their own, which has its own benchmark.
    sweep = sweep.with_cells([cell for cell in sweep.cells if cell.reranker not in sweep.unfitted()])
    plans = {"the default sweep": sweep}
    for name in [*sweep.policies("rerankers"), *sweep.policies("noise")]:
        plans[name] = sweep.with_cells([cell for cell in sweep.cells if name in (cell.noise, cell.reranker)])
    older = tuple(name for name in sweep.metrics if name != "popularity")
    plans["the default sweep without popularity"] = sweep.with_cells(sweep.cells, metrics=older)
    with repeatable_arithmetic():
        print(f"{'one cell':40}{1:4} cells{per_user(one_cell, catalogue, shard, device) * 1e6:10.1f} µs/user")
        for name, plan in plans.items():
            taken = per_user(plan, catalogue, shard[:1024], device)
            print(f"{name:40}{len(plan.cells):4} cells{taken * 1e6:10.1f} µs/user", flush=True)
        cell = sweep.cells[1]
        evaluator = Evaluator(sweep.with_cells([cell], rounds=1), GivenScores(), catalogue, device)
        print(f"one user's list for {cell}: {seconds(lambda: list(evaluator.lists(shard[:1], cell)), 50) * 1e3:.2f} ms")
