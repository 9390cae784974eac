"""RankALS (Takács and Tikk 2012), for implicit feedback and equal item weights.

Minimises `Σ_u Σ_{i chosen} mean_j ((p·q_i − p·q_j) − (1 − chosen_j))² + penalty`. Expanding the square leaves only
sums over the catalogue and over each user's items, so no pair (i, j) is ever formed.
"""

import numpy as np
from pydantic import Field
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from distfair.compute import hardware
from distfair.data.training import TrainingData
from distfair.display import console
from distfair.engine.sources import Traits
from distfair.job.fields import Count, Number, Section
from distfair.models.kinds import Arrays, Fit, require_shape
from distfair.models.least_squares import EXACT, ROUGH, LeastSquares, SolvedFactors, solving_traits
from distfair.models.matrices import binary
from distfair.models.sizes import DataSize

PENALTY = 2.0
SMALLER = "Lower model.factors"


class Options(Section):
    factors: Count = Field(64, le=1024, description="The width of the factors.")
    iterations: Count = Field(15, description="Rounds of alternating least squares.")
    regularisation: Number | None = Field(None, gt=0, description="The L2 penalty; 2 if omitted.")


def traits(options: Options, size: DataSize) -> Traits:
    return solving_traits(size, options.factors)


def train(data: TrainingData, options: Options, seed: int, device: str) -> Fit:
    chosen, penalty = binary(data.interactions), options.regularisation or PENALTY
    choosers, effort = chosen.T.tocsr(), (ROUGH, hardware.cores())
    factors = np.random.default_rng(seed).normal(0, 0.1, (chosen.shape[1], options.factors))
    with console.progress("Training rank-als", options.iterations) as advance, threadpool_limits(1, "blas"):
        for _ in range(options.iterations):
            users = RankFactors(factors, penalty).users(chosen, *effort)
            factors = item_step(choosers, users, factors, penalty, *effort)
            advance()
    return Fit({"factors": factors.astype(np.float32), "settings": np.array([penalty], "f")})


class RankFactors(SolvedFactors):
    def __init__(self, factors: np.ndarray, penalty: float) -> None:
        super().__init__(factors)
        self.centred = factors - factors.mean(0, dtype=float)
        self.system = LeastSquares(self.centred, self.centred.T @ self.centred / len(factors), penalty)

    def users(self, chosen: csr_matrix, tolerance: float = EXACT, threads: int = 1) -> np.ndarray:
        return self.system.solve(chosen, np.diff(chosen.indptr), chosen @ self.centred, tolerance, threads)


def item_step(
    choosers: csr_matrix, users: np.ndarray, factors: np.ndarray, penalty: float, tolerance: float, threads: int
) -> np.ndarray:
    """Each item's best factors, with the others' held where they are. `choosers` is [items, users]."""
    items, counts = len(factors), np.bincount(choosers.indices, minlength=len(users))
    # An item appears as i for the users who chose it, and as j for everyone.
    as_chosen = choosers @ (users * (users @ factors.mean(0) + 1)[:, None])
    as_other = users.T @ ((users * (choosers.T @ factors)).sum(1) - counts) / items
    system = LeastSquares(users, (users * counts[:, None]).T @ users / items, penalty)
    return system.solve(choosers, np.ones(items), as_chosen + as_other, tolerance, threads)


def source(arrays: Arrays, items: int) -> RankFactors:
    with threadpool_limits(1, "blas"):  # So that its bits do not depend on the driver's cores.
        return RankFactors(require_shape(arrays, "factors", items, None), require_shape(arrays, "settings", 1)[0])
