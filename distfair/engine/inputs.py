"""What an evaluation is given: the plan, the catalogue, and a shard of users."""

from dataclasses import dataclass, replace
from typing import Literal, Protocol

import numpy as np

from distfair.cells import BASELINE, Cell
from distfair.compute.sparse import CSR


@dataclass(frozen=True)
class Plan:
    cells: tuple[Cell, ...]
    metrics: tuple[str, ...]
    k: int
    rounds: int
    candidates: int
    patience: float
    relevance: Literal["softmax", "minmax"]
    exposure: bool = True

    def __post_init__(self) -> None:
        assert self.cells[0] == BASELINE, "metrics compare with the first cell"


@dataclass(frozen=True)
class Catalogue:
    keys: np.ndarray  # uint64 for each item, from its id
    owners: CSR  # items × providers
    weights: np.ndarray | None = None  # P(d), if not all equal

    def __len__(self) -> int:
        return len(self.keys)


@dataclass(frozen=True)
class Shard:
    keys: np.ndarray  # uint64 for each user, from the seed and their id
    history: CSR
    truth: CSR
    tau: np.ndarray
    scores: CSR | None = None  # where an outside model made them

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, users: slice) -> "Shard":
        return replace(self, **{name: part[users] for name, part in vars(self).items() if part is not None})


class Scorer(Protocol):
    """A model without a latent space."""

    def scores(self, history: CSR) -> np.ndarray:
        """A new float32 array [users, items]; higher is better."""
