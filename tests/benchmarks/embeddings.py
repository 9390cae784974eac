"""A run on embeddings with no policy, beside implicit's own evaluation of the same factors."""

import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from implicit.cpu.als import AlternatingLeastSquares
from implicit.evaluation import ranking_metrics_at_k
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

import distfair
from distfair.compute import hardware
from tests.benchmarks.engine import timed

USERS, ITEMS, WIDTH, K = 60_000, 40_000, 64, 10
HISTORY, TRUTH, TURNS = 32, 8, 3


def generate(folder):
    """Writes the tables, and returns the same as implicit takes it."""
    with threadpool_limits(1, "blas"):  # Only to spare its warning about training.
        rng, model = np.random.default_rng(0), AlternatingLeastSquares(WIDTH)
    model.item_factors = rng.standard_normal((ITEMS, WIDTH), np.float32)
    chosen = (rng.integers(ITEMS, size=(USERS, 1)) + rng.integers(1, 1000, (USERS, HISTORY + TRUTH)).cumsum(1)) % ITEMS
    # A user lies near their items, so that some of the truth is found.
    model.user_factors = sum(model.item_factors[items] for items in chosen.T[::2])
    for side, factors in [("user", model.user_factors), ("item", model.item_factors)]:
        pl.DataFrame({side: np.arange(len(factors)), "embedding": factors}).write_parquet(folder / f"{side}s.parquet")
    matrices = []
    for name, items in [("history", chosen[:, :HISTORY]), ("truth", chosen[:, HISTORY:])]:
        users = np.repeat(np.arange(USERS), items.shape[1])
        pl.DataFrame({"user": users, "item": items.ravel()}).write_parquet(folder / f"{name}.parquet")
        matrices.append(csr_matrix((np.ones(items.size, np.float32), (users, items.ravel())), (USERS, ITEMS)))
    return model, *matrices


def run(folder, turn, device):
    """Each turn has its own runs folder, so that nothing is reused."""
    job = {
        "runs": folder / f"runs-{turn}",
        "data": {name: folder / f"{name}.parquet" for name in ("history", "truth")},
        "model": {f"{side}_embeddings": folder / f"{side}s.parquet" for side in ("user", "item")},
        "evaluate": {"k": K},
        "sweep": {},
        "cluster": {"device": device},
    }
    return distfair.run(job, track=False)


def main(device, turns=TURNS):
    with tempfile.TemporaryDirectory() as name:
        given, seconds = generate(Path(name)), []
        run(Path(name), "first", device)
        for turn in range(turns):
            theirs, found = timed(lambda: ranking_metrics_at_k(*given, K, False, hardware.cores()))
            ours, result = timed(run, Path(name), turn, device)
            ndcg = result.summary.filter(segment="all", metric="ndcg")["mean"].item()
            if abs(ndcg - found["ndcg"]) > 1e-4:
                raise SystemExit(f"NDCG: distfair has {ndcg}, and implicit {found['ndcg']}")
            seconds.append((theirs, ours, result.record.timings["evaluate"]))
    theirs, whole, step = np.median(seconds, 0)
    print(f"{USERS:,} users × {ITEMS:,} items × {WIDTH}, NDCG@{K} {ndcg:.4f}: implicit takes {theirs:.2f} s")
    print(f"a whole run: {whole:.2f} s, {theirs / whole:.1f}x; its evaluation step: {step:.2f} s, {theirs / step:.1f}x")
