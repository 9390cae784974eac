"""Read, filter and split 20 million CSV rows."""

import tempfile

import numpy as np
import polars as pl

from tests.benchmarks.commands import measured
from tests.support.project import REPOSITORY

ROWS = 20_000_000
SCRIPT = f"""
import sys; sys.path.append({str(REPOSITORY)!r})
from tests.support.project import training_of
training_of(dict(interactions="ratings.csv", min_rating=%s))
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
