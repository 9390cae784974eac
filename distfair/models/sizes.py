"""The size of the training data, from which a kind estimates its cost."""

from dataclasses import dataclass

import numpy as np

from distfair.compute.sparse import CSR


@dataclass(frozen=True)
class DataSize:
    items: int
    users: int
    rows: int
    pairs: float  # of rows of the same user

    @classmethod
    def of(cls, interactions: CSR) -> "DataSize":
        pairs = float(np.square(interactions.sizes, dtype=float).sum())
        return cls(interactions.width, len(interactions), len(interactions.columns), pairs)
