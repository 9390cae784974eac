"""Item neighbours (Deshpande and Karypis 2004): each item of the history votes for its nearest, by cosine."""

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
# For each similarity: as it is found, converted and saved.
TRAINING_BYTES = 36


class Options(Section):
    neighbours: Count = Field(100, le=100_000, description="How many each item has.")


def traits(options: Options, size: DataSize) -> Traits:
    kept = size.items * (options.neighbours + 1)
    kept = int(min(size.items**2, size.pairs)) if options.neighbours + 1 >= size.items else kept
    return replace(catalogue_traits(size.items, 0, 8 * kept), training_bytes=TRAINING_BYTES * kept)


def train(data: TrainingData, options: Options, seed: int, device: str) -> Fit:
    from implicit.nearest_neighbours import all_pairs_knn

    chosen = binary(data.interactions).astype(np.float64)
    chosen.data /= np.sqrt(np.bincount(chosen.indices))[chosen.indices]
    # An item is its own nearest neighbour. implicit sets room aside for all that are asked for, even if few exist.
    if options.neighbours + 1 >= chosen.shape[1]:
        similarity = chosen.T.tocsr() @ chosen
        similarity.sort_indices()
    else:
        similarity = all_pairs_knn(chosen, options.neighbours + 1, show_progress=False).tocsr()
    similarity.eliminate_zeros()
    return Fit(to_arrays(similarity))


class ItemNeighbours(HistoryModel):
    def __init__(self, similarity: csr_matrix) -> None:
        self.similarity, self.items = similarity, similarity.shape[1]
        self.traits = catalogue_traits(self.items, 0, 8 * similarity.nnz)

    def scores(self, history: CSR) -> np.ndarray:
        return (binary(history) @ self.similarity).toarray()


def source(arrays: Arrays, items: int) -> ItemNeighbours:
    require_shape(arrays, "starts", items + 1)
    return ItemNeighbours(from_arrays(arrays, items))
