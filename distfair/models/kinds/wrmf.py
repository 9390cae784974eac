"""Weighted matrix factorisation (Hu, Koren and Volinsky 2008).

Minimises `Σ c (chosen − p·q)² + penalty`, with c the confidence for a chosen item and 1 for any other. A new user's p
is the exact solution, given the item factors q.
"""

from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from distfair.common import hardware
from distfair.core.sparse import Rows
from distfair.data.dataset import Training
from distfair.job.model import Model
from distfair.models.kinds import Arrays, Fit, require_shape
from distfair.models.matrices import binary, gram_blocks, ridge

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


@dataclass(frozen=True)
class WeightedFactors:
    factors: np.ndarray
    gram: np.ndarray
    penalty: float
    confidence: float

    def scores(self, history: Rows) -> np.ndarray:
        chosen = binary(history)
        users = [
            ridge(
                self.gram + (self.confidence - 1) * grams,
                self.confidence * (chosen[block] @ self.factors),
                self.penalty,
            )
            for block, grams in gram_blocks(chosen, self.factors)
        ]
        return np.concatenate(users).astype(np.float32) @ self.factors.T


def scorer(arrays: Arrays, items: int) -> WeightedFactors:
    factors, (penalty, confidence) = require_shape(arrays, "factors", items, None), require_shape(arrays, "settings", 2)
    return WeightedFactors(factors, np.einsum("ia,ib->ab", factors, factors, dtype=float), penalty, confidence)
