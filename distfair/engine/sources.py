"""One interface for whatever yields candidates: a trained model, embeddings, a callable, or given scores."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import tensor
from distfair.compute.sparse import CSR
from distfair.engine.candidates import Candidates, best_given, best_of, hide
from distfair.engine.inputs import Shard

# Core-seconds, fitted to the benchmark's jobs (docs/performance.md).
PER_MULTIPLY_ADD, PER_SCORE = 0.02e-9, 1e-9


@dataclass(frozen=True)
class Traits:
    """What a planner needs to know of a source. Before training the sizes are estimates."""

    whole_catalogue: bool = True  # whether it scores items beyond the candidates
    latent: int = 0  # the width of its latent space; 0 if it has none
    hidden: int = 0  # the widest layer that latent noise is decoded through
    seconds_per_user: float = 0.0  # on one core, to find the candidates
    bytes_per_user: int = 0  # held while finding them
    fused: bool = False  # whether the CPU finds candidates without those bytes, which only `scores` then needs
    model_bytes: int = 0  # held by each node that evaluates
    training_bytes: int = 0  # the peak of training; 0 once trained


def catalogue_traits(items: int, multiply_adds: float, model_bytes: int) -> Traits:
    """Of a model that spends `multiply_adds` on a user's row of scores."""
    seconds = PER_MULTIPLY_ADD * multiply_adds + PER_SCORE * items
    return Traits(seconds_per_user=seconds, bytes_per_user=8 * items, model_bytes=model_bytes)


class Scorer(Protocol):
    """A source made ready on one device. Several threads may call it at once."""

    def candidates(self, shard: Shard, wanted: int) -> Candidates:
        """Each user's best unseen items. A user whom it cannot score has none."""

    def scores(self, shard: Shard) -> Tensor:
        """A new float32 tensor [users, catalogue], with −inf for the history and for what it cannot score."""


class CandidateSource(Protocol):
    """Picklable. Its items are the catalogue's first columns, and a history may also hold later ones."""

    @property
    def traits(self) -> Traits: ...

    def on(self, device: torch.device) -> Scorer: ...


@dataclass(frozen=True)
class GivenScores:
    """An outside system's scores, which each shard brings with it."""

    device: torch.device | None = None
    traits = Traits(whole_catalogue=False)

    def on(self, device: torch.device) -> "GivenScores":
        return replace(self, device=device)

    def candidates(self, shard: Shard, wanted: int) -> Candidates:
        assert shard.scores is not None and self.device
        return best_given(shard.scores, wanted, self.device)

    def scores(self, shard: Shard) -> Tensor:
        assert shard.scores is not None and self.device
        scores = np.full((len(shard), shard.scores.width), -np.inf, np.float32)
        scores[shard.scores.row_of_entry, shard.scores.columns] = shard.scores.values
        return tensor(scores, self.device)


class CatalogueScorer(ABC):
    """The common part of scorers that give a score to each of their items."""

    @abstractmethod
    def item_scores(self, shard: Shard) -> Tensor:
        """A new float32 tensor [users, its own items]. The row of a user whom it cannot score is −inf."""

    def candidates(self, shard: Shard, wanted: int) -> Candidates:
        return best_of(hide(self.item_scores(shard), shard.history), wanted)

    def scores(self, shard: Shard) -> Tensor:
        scores = hide(self.item_scores(shard), shard.history)
        others = shard.history.width - scores.shape[1]
        return torch.nn.functional.pad(scores, (0, others), value=-torch.inf) if others else scores


class HistoryModel(ABC):
    """A source that turns histories into scores with NumPy. Subclasses set `items` and `traits`."""

    items: int
    traits: Traits
    needs_history = True  # whether a user with none of its items gets no candidates

    @abstractmethod
    def scores(self, history: CSR) -> np.ndarray:
        """A new float32 array [users, items]; higher is better."""

    def on(self, device: torch.device) -> Scorer:
        return _HistoryScorer(self, device)


@dataclass(frozen=True)
class _HistoryScorer(CatalogueScorer):
    model: HistoryModel
    device: torch.device

    def item_scores(self, shard: Shard) -> Tensor:
        history = shard.history.first_columns(self.model.items)
        scores = self.model.scores(history)
        if self.model.needs_history:
            scores[history.sizes == 0] = -np.inf
        return tensor(scores, self.device)
