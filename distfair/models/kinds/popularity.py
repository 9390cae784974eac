"""An item's score is the number of training users who chose it."""

from dataclasses import dataclass

import numpy as np

from distfair.compute.sparse import CSR
from distfair.data.dataset import Training
from distfair.job.model import Model
from distfair.models.kinds import Arrays, Fit, require_shape


def train(training: Training, options: Model, seed: int, device: str) -> Fit:
    rows = training.users.rows
    return Fit({"counts": np.bincount(rows.columns, minlength=rows.width).astype(np.float32)})


@dataclass(frozen=True)
class Popularity:
    counts: np.ndarray

    def scores(self, history: CSR) -> np.ndarray:
        return np.tile(self.counts, (len(history), 1))


def scorer(arrays: Arrays, items: int) -> Popularity:
    return Popularity(require_shape(arrays, "counts", items))
