"""Weighted matrix factorisation (Hu, Koren and Volinsky 2008).

Minimises `Σ c (chosen − p·q)² + penalty`, with c the confidence for a chosen item and 1 for any other. A new user's p
is the exact solution, given the item factors q.
"""

import numpy as np
from pydantic import Field
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from distfair.compute import hardware
from distfair.data.training import TrainingData
from distfair.engine.sources import Traits
from distfair.job.fields import Count, Number, Section
from distfair.models.kinds import Arrays, Fit, require_shape
from distfair.models.least_squares import LeastSquares, SolvedFactors, solving_traits
from distfair.models.matrices import binary
from distfair.models.sizes import DataSize

PENALTY = 20.0
SMALLER = "Lower model.factors"


class Options(Section):
    factors: Count = Field(64, le=1024, description="The width of the factors.")
    iterations: Count = Field(15, description="Rounds of alternating least squares.")
    regularisation: Number | None = Field(None, gt=0, description="The L2 penalty; 20 if omitted.")
    confidence: Number = Field(10, ge=1, description="The weight of a chosen item; others have 1.")


def traits(options: Options, size: DataSize) -> Traits:
    return solving_traits(size, options.factors)


def train(data: TrainingData, options: Options, seed: int, device: str) -> Fit:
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
        model.fit(binary(data.interactions), show_progress=False)
    return Fit({"factors": model.item_factors, "settings": np.array([penalty, options.confidence], "f")})


class WeightedFactors(SolvedFactors):
    def __init__(self, factors: np.ndarray, penalty: float, confidence: float) -> None:
        super().__init__(factors)
        self.confidence, exact = confidence, factors.astype(float)
        self.system = LeastSquares(np.sqrt(confidence - 1) * exact, exact.T @ exact, penalty)

    def users(self, chosen: csr_matrix) -> np.ndarray:
        return self.system.solve(chosen, np.ones(chosen.shape[0]), self.confidence * (chosen @ self.factors))


def source(arrays: Arrays, items: int) -> WeightedFactors:
    factors, (penalty, confidence) = require_shape(arrays, "factors", items, None), require_shape(arrays, "settings", 2)
    with threadpool_limits(1, "blas"):  # So that its bits do not depend on the driver's cores.
        return WeightedFactors(factors, penalty, confidence)
