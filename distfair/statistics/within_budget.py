"""The test that a setting's loss of accuracy is within a budget, and how a sweep shares its 5% chance of error.

For a user, let x be the setting's accuracy and b that of the unchanged lists. The loss is within budget β if the slack
x − (1 − β)·b has a positive mean. A t-test of that is too lenient when hits are rare: most users' accuracy does not
move, and a sample that happens to miss the few who lose a lot shows a small loss with a small variance.

So the variance is taken as it would be if the setting were exactly at the budget, as in Wilson's interval for a
proportion. The slack that the sample shows would then be loss that it missed, and at worst that loss comes from users
who lose all of their accuracy.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy.special import ndtri, stdtrit

from distfair.cells import Cell
from distfair.statistics.sums import Sums, divide

ERROR = 0.05
# Noise with a re-ranker is seldom the best, and a sweep has many such pairs, so each gets less than a policy alone.
COMBINATION_WEIGHT = 0.25
POWER = 0.8


def sequences(cells: Sequence[Cell], tried: Iterable[int]) -> list[list[int]]:
    """The places of each policy's cells, mildest first. A re-ranker has a sequence on top of each noise scale."""
    found = defaultdict(list)
    for at in sorted(tried, key=lambda at: (cells[at].scale or 0, cells[at].strength or 0)):
        cell = cells[at]
        found[cell.noise, cell.reranker, None if cell.reranker == "none" else cell.scale].append(at)
    return list(found.values())


def error_shares(cells: Sequence[Cell], walks: list[list[int]]) -> list[float]:
    """Each sequence's part of the chance of error. The parts add up to `ERROR` (Bonferroni)."""
    policies = [(cells[walk[0]].noise, cells[walk[0]].reranker) for walk in walks]
    weights: Mapping[tuple[str, str], float] = {
        policy: 1 if "none" in policy else COMBINATION_WEIGHT for policy in policies
    }
    return [ERROR * weights[policy] / sum(weights.values()) / policies.count(policy) for policy in policies]


def loss_bound(accuracy: Sums, error: np.ndarray | float) -> np.ndarray:
    """For each cell, the least budget that passes the test with this chance of error: from 0 to 1."""
    base, n = accuracy.unchanged, accuracy.n
    # All that follows is relative to the unchanged lists' mean.
    scale = divide(1, n * base.mean**2)
    loss = 1 - divide(accuracy.mean, base.mean)
    of_base, with_base = base.variance * scale, (accuracy.covariance - base.variance) * scale
    of_moves = (accuracy.variance - 2 * accuracy.covariance + base.variance) * scale
    one_user = divide(base.squares, base.total**2)  # what is lost when a typical user with hits loses them all
    # Solve (β − loss − one_user / 2)² = t² · (the slack's variance at β + one_user · (β − loss)) for β.
    # Half a user is the correction for continuity.
    t2, centre = stdtrit(n - 1, 1 - error) ** 2, loss + one_user / 2
    a, b = 1 - t2 * of_base, centre + t2 * (with_base + one_user / 2)
    c = centre**2 - t2 * (of_moves - one_user * loss)
    bound = divide(b + np.sqrt((b * b - a * c).clip(0)), a)
    return np.where(a > 0, np.maximum(bound, loss), 1).clip(0, 1)


def least_budgets(accuracy: Sums, cells: Sequence[Cell], walks: list[list[int]]) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the least budget at which the walk up its sequence gets past it, and that sequence's error."""
    error, least = np.full(len(cells), np.nan), np.full(accuracy.total.shape, np.nan)
    for walk, share in zip(walks, error_shares(cells, walks), strict=True):
        error[walk] = share
    bounds = loss_bound(accuracy, error)
    for walk in walks:
        least[..., walk] = np.maximum.accumulate(bounds[..., walk], -1)
    return least, error


def growth_needed(slack: float, variance: float, one_user: float, error: float) -> float:
    """How many times as many users would probably pass a setting whose loss is `slack` below the budget."""
    z = ndtri(1 - error) + ndtri(POWER)
    return float(z**2 * (variance + one_user * slack) / slack**2 + one_user / slack)
