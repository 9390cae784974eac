"""What most users do first with their own scores: evaluate them, re-rank them, and run the default sweep."""

import json
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import distfair
from tests.benchmarks import commands, exports
from tests.benchmarks.engine import timed

K = 10


def ndcg_by_hand(scores, truth):
    discount = 1 / (pl.col("place") + 2).log(2)
    place = pl.int_range(pl.len()).over("user")
    best = scores.sort("user", "score", descending=[False, True]).with_columns(place=place).filter(pl.col("place") < K)
    found = best.join(truth, on=["user", "item"]).group_by("user").agg(dcg=discount.sum())
    ideal = truth.with_columns(place=place).filter(pl.col("place") < K).group_by("user").agg(ideal=discount.sum())
    return ideal.join(found, on="user", how="left").select((pl.col("dcg").fill_null(0) / pl.col("ideal")).mean()).item()


def ndcg_by_distfair(scores, truth):
    return distfair.evaluate(scores, truth=truth, k=K).summary.filter(metric="ndcg", segment="all")["mean"].item()


def evaluate(users=150_000, turns=9):
    tables = exports.tables(users, 100)
    ndcg_by_distfair(tables["scores"][:100_000], tables["truth"][:1000])
    for order, scores in [
        ("sorted", tables["scores"]),
        ("shuffled", tables["scores"].sample(fraction=1, shuffle=True)),
    ]:
        times = [
            [timed(side, scores, tables["truth"]) for side in (ndcg_by_hand, ndcg_by_distfair)] for _ in range(turns)
        ]
        (theirs, expected), (ours, found) = np.median(times, 0)
        assert abs(found - expected) < 1e-6
        print(
            f"evaluate, {users:,} users, {order} rows: {ours:.2f} s; NDCG by hand {theirs:.2f} s: {theirs / ours:.2f}x"
        )


def rerank():
    scores, brands = exports.tables(300, 100)["scores"].partition_by("user"), exports.brands()
    for what, providers in [("its own 100 items", None), (f"{len(brands):,} items", brands)]:
        tables = [
            each.join(brands, on="item").select("item", "brand") if providers is None else providers for each in scores
        ]
        calls = zip(scores, tables, strict=True)
        times = [timed(lambda one, table: distfair.rerank(one, "far:20", providers=table), *call)[0] for call in calls]
        print(f"rerank, one user, providers of {what}: {1000 * np.median(times):.1f} ms")


def default_sweep(users=100_000):
    with tempfile.TemporaryDirectory() as folder:
        exports.write(Path(folder), users, 100)
        data = {"truth": "truth", "history": "history", "providers": "brands.parquet"}
        Path(folder, "job.yaml").write_text(json.dumps({"data": data, "model": {"scores": "scores"}}))
        spent, timings = commands.run(folder, "job.yaml")
    print(f"the default sweep of {users:,} users' scores, as a command: {spent.seconds:.0f} s; {timings}")


def main(_):
    evaluate()
    rerank()
    default_sweep()
