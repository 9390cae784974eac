"""User neighbours (Resnick et al. 1994): the training users nearest by cosine vote for their items."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from distfair.compute.sparse import CSR
from distfair.data.dataset import Training
from distfair.job.model import Model
from distfair.models.kinds import Arrays, Fit, require_shape
from distfair.models.matrices import binary, from_arrays, to_arrays


def train(training: Training, options: Model, seed: int, device: str) -> Fit:
    return Fit(to_arrays(binary(training.users.rows)) | {"neighbours": np.array([options.neighbours])})


@dataclass(frozen=True)
class UserNeighbours:
    chosen: csr_matrix  # training users × items
    choosers: csr_matrix  # its transpose
    norms: np.ndarray
    neighbours: int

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


def scorer(arrays: Arrays, items: int) -> UserNeighbours:
    chosen, neighbours = from_arrays(arrays, items), int(require_shape(arrays, "neighbours", 1)[0])
    return UserNeighbours(chosen, chosen.T.tocsr(), np.sqrt(np.diff(chosen.indptr)), neighbours)
