"""Sources whose score is the product of a user's vector and an item's, plus the item's bias."""

from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import tensor
from distfair.engine.candidates import Candidates, ItemFactors
from distfair.engine.inputs import Shard
from distfair.engine.sources import CatalogueScorer, Scorer, Traits, catalogue_traits


def factor_traits(items: int, width: int) -> Traits:
    return replace(catalogue_traits(items, items * width, 4 * items * width), fused=True)


class FactorModel(ABC):
    def __init__(self, factors: np.ndarray, bias: np.ndarray | None = None) -> None:
        """`factors` is float32 [items, width], and `bias` float32 [items]."""
        self.factors, self.bias = factors, bias

    @abstractmethod
    def user_vectors(self, shard: Shard) -> np.ndarray:
        """float32 [users, width]. The row of a user who has none is NaN."""

    @property
    def traits(self) -> Traits:
        return factor_traits(*self.factors.shape)

    def on(self, device: torch.device) -> Scorer:
        return _FactorScorer(self, device)


class Embeddings(FactorModel):
    """An outside system's vectors. Each shard brings those of its users."""

    def user_vectors(self, shard: Shard) -> np.ndarray:
        assert shard.vectors is not None
        return shard.vectors


class _FactorScorer(CatalogueScorer):
    def __init__(self, model: FactorModel, device: torch.device) -> None:
        bias = np.zeros(len(model.factors), np.float32) if model.bias is None else model.bias
        self.model, self.device = model, device
        self.items = ItemFactors(tensor(model.factors, device), tensor(bias, device))

    def item_scores(self, shard: Shard) -> Tensor:
        return self.items.scores(*self._vectors(shard))

    def candidates(self, shard: Shard, wanted: int) -> Candidates:
        vectors, present = self._vectors(shard)
        return self.items.best_unseen(vectors, shard.history, wanted, present)

    def _vectors(self, shard: Shard) -> tuple[Tensor, Tensor]:
        vectors = tensor(self.model.user_vectors(shard), self.device)
        return vectors, ~vectors.isnan().all(1)
