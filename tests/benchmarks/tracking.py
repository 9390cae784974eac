"""What MLflow adds to a small run, and to one with many settings."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

USERS, ITEMS, SCORES = 1000, 2000, 100
JOB = "{data: {truth: truth.csv, providers: providers.csv}, model: {scores: scores.csv}}"
IMPORTS = "import os; os.environ.update(MLFLOW_DISABLE_TELEMETRY='true'); import torch, mlflow, polars"
MANY_CELLS = "sweep.rerank=[{kind: far, lambda: {from: 0.01, to: 4.14, step: 0.01}}]"


def write_tables(folder):
    random = np.random.default_rng(0)
    items = np.concatenate([random.choice(ITEMS, SCORES, replace=False) for _ in range(USERS)])
    scores = pl.DataFrame(
        {"user": np.arange(USERS).repeat(SCORES), "item": items, "score": random.normal(size=len(items))}
    )
    scores.write_csv(folder / "scores.csv")
    scores.filter(pl.col("score") + random.normal(size=len(items)) > 2).drop("score").write_csv(folder / "truth.csv")
    providers = pl.DataFrame({"item": np.arange(ITEMS), "provider": random.zipf(1.5, ITEMS) % 50})
    providers.write_csv(folder / "providers.csv")
    (folder / "job.yaml").write_text(JOB)


def seconds(folder, *arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - start


def run(folder, *options):
    """With a new runs folder, and so a new MLflow store."""
    with tempfile.TemporaryDirectory() as runs:
        return seconds(folder, "-m", "distfair", "run", "job.yaml", "--set", f"runs={runs}", *options)


def main(device, repeats=3):
    with tempfile.TemporaryDirectory() as name:
        write_tables(folder := Path(name))
        run(folder, "--no-track")  # Compiles, if this is the first run ever.
        times = [(seconds(folder, "-c", IMPORTS), run(folder), run(folder, "--no-track")) for _ in range(repeats)]
        imports, tracked, untracked = np.median(times, 0)
        print(f"importing torch, MLflow and Polars {imports:.2f} s")
        print(f"the default command on {USERS:,} users' scores {tracked:.2f} s: {tracked / imports:.2f}x that")
        print(f"the same with --no-track {untracked:.2f} s")
        added = [
            run(folder, "--set", MANY_CELLS) - run(folder, "--set", MANY_CELLS, "--no-track") for _ in range(repeats)
        ]
        print(f"MLflow adds {np.median(added):.2f} s to a run of 415 settings")
