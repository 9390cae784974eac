"""Sparse algebra that several kinds of model share."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_matrix

from distfair.core.sparse import Rows
from distfair.models.kinds import Arrays

BLOCK_VALUES = 2**22


def binary(rows: Rows) -> csr_matrix:
    return csr_matrix((np.ones_like(rows.values), rows.columns, rows.starts), (len(rows), rows.width))


def to_arrays(matrix: csr_matrix) -> Arrays:
    return {"starts": matrix.indptr, "columns": matrix.indices, "values": matrix.data.astype(np.float32)}


def from_arrays(arrays: Arrays, width: int) -> csr_matrix:
    matrix = csr_matrix((arrays["values"], arrays["columns"], arrays["starts"]), (len(arrays["starts"]) - 1, width))
    matrix.check_format()
    return matrix


def gram_blocks(matrix: csr_matrix, factors: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """For each row, `Σ f fᵀ` over the factors of its columns; a block of rows at a time."""
    width = factors.shape[1]
    for first in range(0, matrix.shape[0], step := max(1, BLOCK_VALUES // width**2)):
        block = slice(first, min(first + step, matrix.shape[0]))
        grams = np.empty((block.stop - first, width, width))
        for row, gram in enumerate(grams, first):
            chosen = factors[matrix.indices[matrix.indptr[row] : matrix.indptr[row + 1]]]
            np.matmul(chosen.T, chosen, out=gram)
        yield block, grams


def ridge(grams: np.ndarray, targets: np.ndarray, penalty: float) -> np.ndarray:
    return np.linalg.solve(grams + penalty * np.eye(grams.shape[1]), targets[..., None])[..., 0]
