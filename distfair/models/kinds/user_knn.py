"""User neighbours (Resnick et al. 1994): the training users nearest by cosine vote for their items."""

from dataclasses import replace

import numpy as np
from pydantic import Field
from scipy.sparse import csr_matrix

from distfair.compute.sparse import CSR
from distfair.data.training import TrainingData
from distfair.engine.sources import HistoryModel, Traits, catalogue_traits
from distfair.job.fields import Count, Section
from distfair.models.kinds import Arrays, Fit, require_shape
from distfair.models.matrices import binary, from_arrays, to_arrays
from distfair.models.sizes import DataSize

SMALLER = "Lower model.neighbours"


class Options(Section):
    neighbours: Count = Field(100, le=100_000, description="How many training users vote.")


def traits(options: Options, size: DataSize) -> Traits:
    return replace(_traits(size.items, size.users, size.rows, options.neighbours), training_bytes=40 * size.rows)


def _traits(items: int, users: int, rows: int, neighbours: int) -> Traits:
    usual, voters = catalogue_traits(items, 0, 16 * rows), min(users, neighbours)
    # Each training user is compared with the user, and each voter's items are added up.
    seconds = usual.seconds_per_user + 1e-4 + 1e-8 * users + 3e-9 * voters * rows / max(users, 1)
    return replace(usual, seconds_per_user=seconds, bytes_per_user=16 * items + 28 * voters)


def train(data: TrainingData, options: Options, seed: int, device: str) -> Fit:
    return Fit(to_arrays(binary(data.interactions)) | {"neighbours": np.array([options.neighbours])}, holds_users=True)


class UserNeighbours(HistoryModel):
    def __init__(self, chosen: csr_matrix, neighbours: int) -> None:
        """`chosen` is training users × items."""
        self.chosen, self.choosers, self.neighbours = chosen, chosen.T.tocsr(), neighbours
        self.norms, self.items = np.sqrt(np.diff(chosen.indptr)), chosen.shape[1]
        self.traits = _traits(self.items, len(self.norms), chosen.nnz, neighbours)

    def scores(self, history: CSR) -> np.ndarray:
        users, cosines = zip(
            *(self._nearest(history[user : user + 1].columns) for user in range(len(history))), strict=True
        )
        starts = np.cumsum([0, *map(len, users)])
        votes = csr_matrix((np.concatenate(cosines), np.concatenate(users), starts), (len(history), len(self.norms)))
        return (votes @ self.chosen).toarray().astype(np.float32, copy=False)

    def _nearest(self, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Equally near users are taken in their order."""
        shared = np.bincount(self.choosers[items].indices)
        users = np.flatnonzero(shared)
        cosines = (shared[users] / self.norms[users] / np.sqrt(len(items))).astype(np.float32)
        if len(users) > self.neighbours:
            close = np.flatnonzero(cosines >= np.partition(cosines, -self.neighbours)[-self.neighbours])
            nearest = close[np.argsort(-cosines[close], kind="stable")[: self.neighbours]]
            return users[nearest], cosines[nearest]
        return users, cosines


def source(arrays: Arrays, items: int) -> UserNeighbours:
    return UserNeighbours(from_arrays(arrays, items), int(require_shape(arrays, "neighbours", 1)[0]))
