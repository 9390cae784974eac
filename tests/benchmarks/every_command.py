"""Every command and public function, on a little of Gowalla and on ten copies of it. It needs DISTFAIR_SHARED."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import polars as pl

import distfair
from tests.benchmarks.engine import timed

DATA = {"interactions": "rows.parquet", "providers": "brands.parquet"}
COMMANDS = (
    "init rows.parquet --providers brands.parquet --out first.yaml",
    "run job.yaml --dry-run",
    "train job.yaml",
    "run job.yaml --out runs/a",
    "run job.yaml --out runs/b --no-track --set model.kind=popularity --set sweep={}",
    "recommend job.yaml --cell far:1 --set evaluate.rounds=1 --out lists.parquet",
    "audit served.parquet --providers brands.parquet",
    "export runs/a --cell balance:0.2 --out policy",
    "report runs/a --rewrite",
    "compare runs/a runs/b",
    "track runs/b",
    "accept runs/a",
    "trend",
    "train job.yaml --set model.kind=mult-vae --set model.epochs=1",
)


def write_tables(rows):
    """The log and the scores have as many rows as the interactions."""
    place = pl.int_range(pl.len()).over("user")
    rows.write_parquet("rows.parquet")
    rows.select(pl.col("item").unique()).with_columns(brand=pl.col("item") % 2000).write_parquet("brands.parquet")
    served = rows.with_columns(request=place // 10, position=place % 10 + 1, clicked=pl.col("item") % 7 == 0)
    served.write_parquet("served.parquet")
    job = {"data": DATA, "model": {"kind": "item-knn"}, "gate": {"rules": [{"metric": "ndcg", "min": 0}]}}
    Path("job.yaml").write_text(json.dumps(job))
    return rows.with_columns(score=1 / (place + 1)), rows.filter(pl.col("item") % 7 == 0)


def command(line):
    subprocess.run([sys.executable, "-m", "distfair", *shlex.split(line)], check=True, capture_output=True)


def time_all(rows):
    scores, truth = write_tables(rows)
    calls = {
        "evaluate()": lambda: distfair.evaluate(scores, truth=truth, providers="brands.parquet"),
        "rerank()": lambda: distfair.rerank(scores, "far:1", providers="brands.parquet"),
        "open_run()": lambda: distfair.open_run("runs/a").summary,
        "load_policy()": lambda: distfair.load_policy("policy"),
    }
    for line in COMMANDS:
        print(f"{timed(command, line)[0]:8.1f} s  {line}", flush=True)
    for name, call in calls.items():
        print(f"{timed(call)[0]:8.2f} s  {name}", flush=True)


def main(_):
    gowalla = pl.read_csv(Path(os.environ["DISTFAIR_SHARED"], "data/gowalla/interactions.csv.gz"))
    users = gowalla["user"].max() + 1
    tiny = gowalla.filter(pl.col("user") < 300, pl.col("item") < 1000)
    tenfold = pl.concat(gowalla.with_columns(pl.col("user") + copy * users) for copy in range(10))
    for rows in (tiny, tenfold):
        print(f"{len(rows):,} rows")
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            time_all(rows)
