"""The linear system that a factor model solves for each user or item, by conjugate gradients."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_matrix

from distfair.compute.devices import tensor
from distfair.compute.kernels import summing_kernel

# Of the residual, relative to the target. The first is far below float32's last digit.
EXACT, ROUGH = 1e-11, 1e-3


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


@summing_kernel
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
