"""Item neighbours (Deshpande and Karypis 2004): each item of the history votes for its nearest, by cosine."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from distfair.compute.sparse import CSR
from distfair.data.dataset import Training
from distfair.job.model import Model
from distfair.models.kinds import Arrays, Fit, require_shape
from distfair.models.matrices import binary, from_arrays, to_arrays


def train(training: Training, options: Model, seed: int, device: str) -> Fit:
    from implicit.nearest_neighbours import all_pairs_knn

    chosen = binary(training.users.rows).astype(np.float64)
    chosen.data /= np.sqrt(np.bincount(chosen.indices))[chosen.indices]
    # An item is its own nearest neighbour.
    similarity = all_pairs_knn(chosen, options.neighbours + 1, show_progress=False).tocsr()
    similarity.eliminate_zeros()
    return Fit(to_arrays(similarity))


@dataclass(frozen=True)
class ItemNeighbours:
    similarity: csr_matrix

    def scores(self, history: CSR) -> np.ndarray:
        return (binary(history) @ self.similarity).toarray()


def scorer(arrays: Arrays, items: int) -> ItemNeighbours:
    require_shape(arrays, "starts", items + 1)
    return ItemNeighbours(from_arrays(arrays, items))
