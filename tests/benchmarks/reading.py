"""Read, filter and split 20 million CSV rows."""

import tempfile

import numpy as np
import polars as pl

from tests.benchmarks.commands import measured

ROWS = 20_000_000
SCRIPT = """
from distfair.data.dataset import Dataset
from distfair.job.load import load_job
Dataset(load_job("ratings.csv", {"data.min_rating": %s})).training
"""


def main(_):
    rng = np.random.default_rng(0)
    columns = {
        "userId": rng.integers(140_000, size=ROWS),
        "movieId": (27_000 * rng.random(ROWS) ** 3).astype(int),
        "rating": rng.integers(1, 11, ROWS) / 2,
        "timestamp": rng.integers(8 * 10**8, 14 * 10**8, ROWS),
    }
    with tempfile.TemporaryDirectory() as folder:
        pl.DataFrame(columns).write_csv(f"{folder}/ratings.csv")
        for min_rating in (None, 4):
            seconds, peak, _ = measured(folder, "-c", SCRIPT % min_rating)
            print(f"{ROWS:,} rows in random order, min_rating {min_rating}: {seconds:.1f} s, {peak / 1e9:.2f} GB")
