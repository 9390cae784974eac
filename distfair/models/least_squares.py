"""The linear system that a factor model solves for each user or item, by conjugate gradients."""

from abc import abstractmethod
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_matrix

from distfair.compute.devices import tensor
from distfair.compute.kernels import REGROUPING, cpu_kernel
from distfair.engine.factors import FactorModel, factor_traits
from distfair.engine.inputs import Shard
from distfair.engine.sources import Traits
from distfair.models.matrices import binary
from distfair.models.sizes import DataSize

# Of the residual, relative to the target. The first is far below float32's last digit.
EXACT, ROUGH = 1e-11, 1e-3


def solving_traits(size: DataSize, width: int) -> Traits:
    training_bytes = 48 * width * (size.users + size.items) + 24 * size.rows
    return replace(factor_traits(size.items, width), training_bytes=training_bytes)


class SolvedFactors(FactorModel):
    """A factor model that solves for a user's vector from their history."""

    @abstractmethod
    def users(self, chosen: csr_matrix) -> np.ndarray:
        """The best vector for each row, given the item factors."""

    def user_vectors(self, shard: Shard) -> np.ndarray:
        history = shard.history.first_columns(len(self.factors))
        vectors = self.users(binary(history)).astype(np.float32)
        vectors[history.sizes == 0] = np.nan
        return vectors


class LeastSquares:
    """`(Σ f fᵀ + share · common + penalty) x = target`, with f over the factors of a row's columns.

    In the eigenvectors of `common` all but the sum is diagonal, so no matrix is ever formed for a row.
    """

    def __init__(self, factors: np.ndarray, common: np.ndarray, penalty: float) -> None:
        self.spectrum, self.basis = np.linalg.eigh(common)
        self.factors, self.penalty = factors @ self.basis, penalty

    def solve(
        self, chosen: csr_matrix, shares: np.ndarray, targets: np.ndarray, tolerance: float = EXACT, threads: int = 1
    ) -> np.ndarray:
        solutions = np.zeros(targets.shape)
        arrays = self.factors, self.spectrum, chosen.indptr, chosen.indices, shares.astype(float), targets @ self.basis
        given = [tensor(array, torch.device("cpu")) for array in (solutions, *arrays)]

        def solve_part(first: int) -> None:
            scratch = torch.empty(4, len(self.spectrum), dtype=torch.float64)
            _solve(given[0], tuple(given[1:]), float(self.penalty), tolerance, first, threads, scratch)

        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(solve_part, range(threads)))
        return solutions @ self.basis.T


@partial(cpu_kernel, fastmath=REGROUPING)
def _solve(
    solutions: Any, system: Any, penalty: float, tolerance: float, first: int, stride: int, scratch: Any
) -> None:
    factors, spectrum, starts, columns, shares, targets = system
    diagonal, residual, direction, image, width = scratch[0], scratch[1], scratch[2], scratch[3], len(spectrum)
    for row in range(first, len(solutions), stride):
        solution, size = solutions[row], 0.0
        for at in range(width):
            diagonal[at], residual[at] = shares[row] * spectrum[at] + penalty, targets[row, at]
            direction[at] = residual[at] / diagonal[at]
            size += residual[at] * direction[at]
        goal = size * tolerance**2
        for _ in range(4 * width):
            if size <= goal:
                break
            for at in range(width):
                image[at] = diagonal[at] * direction[at]
            for column in columns[starts[row] : starts[row + 1]]:
                factor, along = factors[column], 0.0
                for at in range(width):
                    along += factor[at] * direction[at]
                for at in range(width):
                    image[at] += along * factor[at]
            curvature, earlier, size = 0.0, size, 0.0
            for at in range(width):
                curvature += direction[at] * image[at]
            for at in range(width):
                solution[at] += earlier / curvature * direction[at]
                residual[at] -= earlier / curvature * image[at]
                size += residual[at] ** 2 / diagonal[at]
            for at in range(width):
                direction[at] = residual[at] / diagonal[at] + size / earlier * direction[at]
