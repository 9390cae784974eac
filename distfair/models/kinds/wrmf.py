"""Weighted matrix factorisation (Hu, Koren and Volinsky 2008).

Minimises `Σ c (chosen − p·q)² + penalty`, with c the confidence for a chosen item and 1 for any other. A new user's p
is the exact solution, given the item factors q.
"""

import numpy as np
from threadpoolctl import threadpool_limits

from distfair.compute import hardware
from distfair.compute.sparse import CSR
from distfair.data.dataset import Training
from distfair.job.model import Model
from distfair.models.kinds import Arrays, Fit, require_shape
from distfair.models.least_squares import LeastSquares
from distfair.models.matrices import binary

PENALTY = 20.0


def train(training: Training, options: Model, seed: int, device: str) -> Fit:
    from implicit.cpu.als import AlternatingLeastSquares

    penalty = options.regularisation or PENALTY
    with threadpool_limits(1, "blas"):  # implicit brings its own threads.
        model = AlternatingLeastSquares(
            options.factors,
            penalty,
            options.confidence,
            iterations=options.iterations,
            num_threads=hardware.cores(),
            random_state=seed,
        )
        model.fit(binary(training.users.rows), show_progress=False)
    return Fit({"factors": model.item_factors, "settings": np.array([penalty, options.confidence], "f")})


class WeightedFactors:
    def __init__(self, factors: np.ndarray, penalty: float, confidence: float) -> None:
        self.factors, self.confidence, exact = factors, confidence, factors.astype(float)
        self.system = LeastSquares(np.sqrt(confidence - 1) * exact, exact.T @ exact, penalty)

    def scores(self, history: CSR) -> np.ndarray:
        chosen = binary(history)
        users = self.system.solve(chosen, np.ones(len(history)), self.confidence * (chosen @ self.factors))
        return users.astype(np.float32) @ self.factors.T


def scorer(arrays: Arrays, items: int) -> WeightedFactors:
    factors, (penalty, confidence) = require_shape(arrays, "factors", items, None), require_shape(arrays, "settings", 2)
    with threadpool_limits(1, "blas"):  # So that its bits do not depend on the driver's cores.
        return WeightedFactors(factors, penalty, confidence)
