"""EASE (Steck 2019): the ridge regression of each item on all the others.

With `P = (XᵀX + penalty · I)⁻¹`, the weight of item i for item j is `−P[i, j] / P[j, j]`, and 0 for itself.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from pydantic import Field
from scipy.linalg import lapack
from torch import Tensor

from distfair.compute.devices import tensor
from distfair.compute.sparse import CSR
from distfair.data.training import TrainingData
from distfair.engine.inputs import Shard
from distfair.engine.sources import CatalogueScorer, Traits, catalogue_traits
from distfair.errors import InputError
from distfair.job.fields import Number, Section
from distfair.models.kinds import Arrays, Fit, require_shape
from distfair.models.matrices import binary
from distfair.models.sizes import DataSize

SMALLER = "It has a weight for each pair of items: drop rare ones with data.min_item_users, or use item-knn or wrmf"
BLOCK_ITEMS = 512
# Of the weights while they are saved or loaded.
COPIES = 3
# Adding up a row of weights waits for memory, and takes as long as this many multiply-adds for each.
MULTIPLY_ADDS, USUAL_HISTORY = 10, 50


class Options(Section):
    regularisation: Number = Field(500, gt=0, description="The L2 penalty.")


def traits(options: Options, size: DataSize) -> Traits:
    return replace(_traits(size.items), training_bytes=COPIES * 4 * size.items**2)


def _traits(items: int) -> Traits:
    return catalogue_traits(items, MULTIPLY_ADDS * USUAL_HISTORY * items, 4 * items**2)


def train(data: TrainingData, options: Options, seed: int, device: str) -> Fit:
    weights = _inverse(_gram(data.interactions, options.regularisation))
    weights /= -weights.diagonal()
    np.fill_diagonal(weights, 0)
    return Fit({"weights": weights})


def _gram(interactions: CSR, penalty: float) -> np.ndarray:
    chosen, items = binary(interactions), interactions.width
    choosers, gram = chosen.T.tocsr(), np.empty((items, items), np.float32)
    for first in range(0, items, BLOCK_ITEMS):
        block = slice(first, first + BLOCK_ITEMS)
        (choosers[block] @ chosen).toarray(out=gram[block])
    gram[np.diag_indices(items)] += penalty
    return gram


def _inverse(matrix: np.ndarray) -> np.ndarray:
    """In place, by Cholesky's method. LAPACK sees the transpose, and fills only one triangle."""
    factor, failed = lapack.spotrf(matrix.T, clean=False, overwrite_a=True)
    if failed:
        raise InputError("model.regularisation: is too small to invert the items' matrix in float32. Raise it.")
    inverse = lapack.spotri(factor, overwrite_c=True)[0].T
    for first in range(0, len(inverse), BLOCK_ITEMS):
        block, after = slice(first, first + BLOCK_ITEMS), slice(first + BLOCK_ITEMS, None)
        inverse[block, block] = np.tril(inverse[block, block]) + np.tril(inverse[block, block], -1).T
        inverse[block, after] = inverse[after, block].T
    return inverse


@dataclass(frozen=True)
class ItemWeights:
    weights: np.ndarray

    @property
    def traits(self) -> Traits:
        return _traits(len(self.weights))

    def on(self, device: torch.device) -> "_Scorer":
        return _Scorer(tensor(self.weights, device))


@dataclass(frozen=True)
class _Scorer(CatalogueScorer):
    weights: Tensor

    def item_scores(self, shard: Shard) -> Tensor:
        history, device = shard.history.first_columns(len(self.weights)), self.weights.device
        columns, starts = tensor(history.columns, device).long(), tensor(history.starts[:-1], device)
        scores = torch.nn.functional.embedding_bag(columns, self.weights, starts, mode="sum")
        scores[tensor(np.flatnonzero(history.sizes == 0), device)] = -torch.inf
        return scores


def source(arrays: Arrays, items: int) -> ItemWeights:
    return ItemWeights(require_shape(arrays, "weights", items, items).astype(np.float32, copy=False))
