"""Sparse algebra that several kinds of model share."""

import numpy as np
from scipy.sparse import csr_matrix

from distfair.compute.sparse import CSR


def binary(rows: CSR) -> csr_matrix:
    return csr_matrix((np.ones_like(rows.values), rows.columns, rows.starts), (len(rows), rows.width))


def to_arrays(matrix: csr_matrix) -> dict[str, np.ndarray]:
    return {"starts": matrix.indptr, "columns": matrix.indices, "values": matrix.data.astype(np.float32)}


def from_arrays(arrays: dict[str, np.ndarray], width: int) -> csr_matrix:
    matrix = csr_matrix((arrays["values"], arrays["columns"], arrays["starts"]), (len(arrays["starts"]) - 1, width))
    matrix.check_format()
    return matrix
