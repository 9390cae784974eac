import numpy as np
import polars as pl
import pytest

from distfair.compute.sparse import CSR
from distfair.data.training import HeldOut, TrainingData


@pytest.fixture(scope="session")
def data():
    """Users of six tastes, over 120 items."""
    rng = np.random.default_rng(0)
    chances = np.where(rng.integers(6, size=(500, 1)) == np.arange(120) % 6, 0.5, 0.02) * rng.uniform(0.4, 1.6, 120)
    chosen, hidden = rng.random((500, 120)) < chances, rng.random((500, 120)) < 0.3

    def rows(marks):
        return CSR.from_pairs(*marks.nonzero(), None, marks.shape)

    def held_out(users):
        ids = pl.Series([f"u{user}" for user in range(500)[users]])
        return HeldOut(ids, rows((chosen & ~hidden)[users]), rows((chosen & hidden)[users]))

    items = pl.Series("id", [f"i{item:03}" for item in range(120)])
    return TrainingData("chosen", items, rows(chosen[:400]), None, held_out(slice(400, 450)), held_out(slice(450, 500)))
