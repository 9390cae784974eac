"""RankALS (Takács and Tikk 2012), for implicit feedback and equal item weights.

Minimises `Σ_u Σ_{i chosen} mean_j ((p·q_i − p·q_j) − (1 − chosen_j))² + penalty`. Expanding the square leaves only
sums over the catalogue and over each user's items, so no pair (i, j) is ever formed.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from distfair.common import console
from distfair.core.sparse import Rows
from distfair.data.dataset import Training
from distfair.job.model import Model
from distfair.models.kinds import Arrays, Fit, require_shape
from distfair.models.matrices import binary, gram_blocks, ridge

PENALTY = 2.0


def train(training: Training, options: Model, seed: int, device: str) -> Fit:
    chosen, penalty = binary(training.users.rows), options.regularisation or PENALTY
    factors = np.random.default_rng(seed).normal(0, 0.1, (chosen.shape[1], options.factors))
    with console.progress("Training rank-als", options.iterations) as advance, threadpool_limits(1, "blas"):
        for _ in range(options.iterations):
            users = RankFactors.of(factors, penalty).users(chosen)
            factors = item_step(chosen, users, factors, penalty)
            advance()
    return Fit({"factors": factors.astype(np.float32), "settings": np.array([penalty], "f")})


@dataclass(frozen=True)
class RankFactors:
    factors: np.ndarray
    mean: np.ndarray
    mean_gram: np.ndarray
    penalty: float

    @classmethod
    def of(cls, factors: np.ndarray, penalty: float) -> "RankFactors":
        gram = np.einsum("ia,ib->ab", factors, factors, dtype=float)
        return cls(factors, factors.mean(0, dtype=float), gram / len(factors), penalty)

    def users(self, chosen: csr_matrix) -> np.ndarray:
        """The best p for each row, given the item factors."""
        counts, sums, solved = np.diff(chosen.indptr)[:, None], chosen @ self.factors, []
        for block, grams in gram_blocks(chosen, self.factors):
            cross = sums[block, :, None] * self.mean
            grams += counts[block, :, None] * self.mean_gram - cross - cross.mT
            solved.append(ridge(grams, sums[block] - counts[block] * self.mean, self.penalty))
        return np.concatenate(solved)

    def scores(self, history: Rows) -> np.ndarray:
        return self.users(binary(history)).astype(np.float32) @ self.factors.T


def item_step(chosen: csr_matrix, users: np.ndarray, factors: np.ndarray, penalty: float) -> np.ndarray:
    """Each item's best factors, with the others' held where they are."""
    items, counts, choosers = len(factors), np.diff(chosen.indptr), chosen.T.tocsr()
    # An item appears as i for the users who chose it, and as j for everyone.
    as_chosen = choosers @ (users * (users @ factors.mean(0) + 1)[:, None])
    as_other = users.T @ ((users * (chosen @ factors)).sum(1) - counts) / items
    other_gram = (users * counts[:, None]).T @ users / items
    blocks = gram_blocks(choosers, users)
    return np.concatenate([ridge(grams + other_gram, as_chosen[block] + as_other, penalty) for block, grams in blocks])


def scorer(arrays: Arrays, items: int) -> RankFactors:
    return RankFactors.of(require_shape(arrays, "factors", items, None), require_shape(arrays, "settings", 1)[0])
