"""A whole run of `balance` with lambda `auto` on outside scores, and the time that a policy takes for one request."""

import tempfile
import time
import timeit
from functools import partial

import numpy as np
import polars as pl

import distfair

CANDIDATES, ITEMS = 100, 100_000
SIZES = ((1000, 2000), (100_000, 2000), (1_000_000, 2000), (100_000, 50_000))


def job_for(users, providers, device="cpu"):
    """Popular items and large providers take most of the scores. A user takes an item the more, the higher it is."""
    rng = np.random.default_rng(0)
    items = np.sort((ITEMS - CANDIDATES) * rng.random((users, CANDIDATES), np.float32) ** 4).astype(np.int32)
    items += np.arange(CANDIDATES, dtype=np.int32)
    scores = rng.standard_normal(items.shape, np.float32) * 0.6 - 0.25 * np.log1p(items, dtype=np.float32)
    scores += rng.standard_normal((users, 1), np.float32) * 0.5
    table = pl.DataFrame(
        {"user": np.arange(users, dtype=np.int32).repeat(CANDIDATES), "item": items.ravel(), "score": scores.ravel()}
    )
    truth = table.filter(rng.random(len(table), np.float32) < np.exp(scores.ravel() - 1.2)).drop("score")
    owners = pl.DataFrame({"item": np.arange(ITEMS), "provider": np.arange(ITEMS) * providers // ITEMS})
    return {
        "data": {"truth": truth, "providers": owners},
        "model": {"scores": table},
        "evaluate": {"optimum_users": 0},
        "sweep": {"rerank": ["balance", {"kind": "far", "lambda": 10}]},
        "cluster": {"workers": 0, "device": device},
        "tracking": {"enabled": False},
    }


def main(device, sizes=SIZES):
    with tempfile.TemporaryDirectory() as folder:
        distfair.run(job_for(300, 20, device) | {"runs": folder})  # Compiles the loops.
        for users, providers in sizes:
            job = job_for(users, providers, device)
            start, processor = time.perf_counter(), time.process_time()
            run = distfair.run(job | {"runs": folder})
            seconds, processor, fits = (
                time.perf_counter() - start,
                time.process_time() - processor,
                run.table("price_fits"),
            )
            print(
                f"{users:,} users, {providers:,} providers, {len(fits)} lambdas: {seconds:.1f} s in all"
                f" ({processor:.1f} core-seconds), {run.record.timings['prices']:.2f} s to fit;"
                f" largest gap {fits['duality_gap'].max():.2%}; carry-over {fits['carry_over'].median():.2f}",
                flush=True,
            )
        request = job["model"]["scores"].head(CANDIDATES)
        items, scores = request["item"].cast(str).to_list(), request["score"].to_list()
        for cell in ("balance:0.2", "far:10"):
            answer = partial(distfair.export(run, cell, f"{folder}/policy").rerank, items, scores)
            print(f"{cell}: {np.median(timeit.repeat(answer, number=100, repeat=50)) * 1e4:.0f} µs for a request")
