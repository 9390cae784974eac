"""An item's score is the number of training users who chose it."""

import numpy as np

from distfair.compute.sparse import CSR
from distfair.data.training import TrainingData
from distfair.engine.factors import FactorModel, factor_traits
from distfair.engine.inputs import Shard
from distfair.engine.sources import Traits
from distfair.job.fields import Section
from distfair.models.kinds import Arrays, Fit, require_shape
from distfair.models.sizes import DataSize

SMALLER = "Use fewer items"


class Options(Section):
    pass


def traits(options: Options, size: DataSize) -> Traits:
    return factor_traits(size.items, 1)


def train(data: TrainingData, options: Options, seed: int, device: str) -> Fit:
    return Fit({"counts": counts(data.interactions)})


def counts(interactions: CSR) -> np.ndarray:
    return np.bincount(interactions.columns, minlength=interactions.width).astype(np.float32)


class Popularity(FactorModel):
    """One factor, in which all users are alike."""

    def __init__(self, counts: np.ndarray) -> None:
        super().__init__(counts[:, None])

    def user_vectors(self, shard: Shard) -> np.ndarray:
        return np.ones((len(shard), 1), np.float32)


def source(arrays: Arrays, items: int) -> Popularity:
    return Popularity(require_shape(arrays, "counts", items).astype(np.float32, copy=False))
