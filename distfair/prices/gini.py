"""The Gini coefficient, and the search for the prices that maximise `worth − lambda · Gini`.

Gini × total exposure is the most that `−levels · exposure` can be, over all orderings of the levels
`(P + 1 − 2i) / P` and their averages (the permutahedron). So the best prices are a point of that set, scaled.
"""

import numpy as np

from distfair.prices.search import FIRST_JITTER, LAST_JITTER, MOMENTUM, Outcome, Search, Trial

# The first steps assume that a level's rise by 1 adds this many lambdas of a holder's exposure plus the mean one.
RESPONSE = 6.0
REORDERINGS = 3
# Jitter's factor from pass to pass: as a rule, in a rough search, and once the prices are nearly right.
COOLING, ROUGH_COOLING, QUICK_COOLING = 0.86, 0.78, 0.3
LEAST_JITTER = 0.002
ROUGH_SLACK = 3  # A rough search ends at this many times the jitter and the gap.
MEMORY = 0.7  # Prices follow a running mean of Gini and of total exposure, which would otherwise swing with them.
LEAST_TOTAL = 1e-3  # of holders' exposure, which prices are divided by
# A search ends at this gap, or when some passes in a row have gained less than a tenth of it.
TOLERANCE, PATIENCE, MOST_PASSES = 0.002, 8, 150
# With few users for each holder the tolerance is out of reach. A gap under 1% still is, and is worth more passes.
NEARLY_GOOD, LONG_PATIENCE = (0.006, 0.013), 25


def gini(amounts: np.ndarray, size: int) -> np.ndarray:
    """Of each row, as if zeros filled it up to `size`."""
    ascending = np.sort(amounts.astype(np.float64, order="C"))
    weights = 2 * np.arange(size - amounts.shape[1] + 1, size + 1) - size - 1
    with np.errstate(invalid="ignore"):
        return (ascending * weights).sum(1) / (size * ascending.sum(1))


def gini_of(outcome: Outcome) -> float:
    """Lists that show no holder at all count as the most unequal, so that they are never the aim."""
    return float(gini(outcome.exposure[None], len(outcome.exposure))[0]) if outcome.exposure.any() else 1.0


def project(levels: np.ndarray, corner: np.ndarray) -> np.ndarray:
    """The nearest point of the permutahedron of `corner`, which descends."""
    from scipy.optimize import isotonic_regression

    order = np.argsort(-levels)
    descending, nearest = levels[order], np.empty_like(levels)
    nearest[order] = descending - isotonic_regression(descending - corner, increasing=False).x
    return nearest


def equilibrium(
    base: np.ndarray, slope: np.ndarray, corner: np.ndarray, order: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """If exposure were `base + slope · level`: the exposure and the levels at which the less exposed get the higher.

    For a given order of the holders that is an isotonic regression. Those whom it pools are then put in order again.
    """
    from scipy.optimize import isotonic_regression

    for turn in range(REORDERINGS):
        bases, slopes = base[order], slope[order]
        fit = isotonic_regression(bases + slopes * corner, weights=1 / slopes)
        levels = (fit.x - bases) / slopes
        if turn < REORDERINGS - 1:
            pool = np.repeat(np.arange(len(fit.blocks) - 1), np.diff(fit.blocks))
            order = order[np.argsort(pool - levels / (3 * np.abs(levels).max() + 1))]
    result = np.empty((2, len(base)))
    result[0, order], result[1, order] = fit.x, levels
    return result[0], result[1]


class GiniSearch(Search):
    def __init__(self, strength: float, holders: int) -> None:
        super().__init__(strength, holders)
        self.corner = (holders - 1 - 2 * np.arange(holders)) / holders
        self.best_levels = np.zeros(holders)

    def gain(self, outcome: Outcome, unchanged: Outcome) -> float:
        return gini_of(unchanged) - gini_of(outcome)

    def restart(self, warm: bool) -> None:
        inequality = gini_of(self.unchanged)
        self.levels, self.milestone = self.best_levels, -np.inf
        self.best_objective = self.unchanged.worth - self.strength * inequality
        self.done = self.strength == 0
        if warm and not self.prices.any():
            self.prices, self.jitter = self._prices(self.levels, self.unchanged), LAST_JITTER
        elif not warm and not self.done:
            self._step(self.unchanged.exposure, inequality)

    def observe(self, outcome: Outcome) -> None:
        self.passes += 1
        inequality, total = gini_of(outcome), outcome.exposure.sum()
        objective = outcome.worth - self.strength * inequality
        if objective > self.best_objective:
            self.best, self.best_objective = Trial(self.prices, self.jitter, outcome), objective
        # While nothing beats the unchanged lists, the latest levels are the best proof that little could.
        if self.best.outcome is outcome or self.best.outcome is self.unchanged:
            self.best_levels = self.levels

        # How far the levels are from matching the order of exposure. Times lambda, it is most of the gap.
        mismatch = (self.levels * outcome.exposure).sum() / total + inequality if total else 1.0
        slack = ROUGH_SLACK if self.rough else 1
        tolerance, gap = slack * TOLERANCE * min(1, 2 * self.strength), self.strength * mismatch
        sharp = self.jitter <= slack * LAST_JITTER
        self.since_gain += sharp
        if objective > self.milestone + tolerance / 10 * max(1, self.strength**2):
            self.milestone, self.since_gain = objective, 0
        patience = 1 if self.rough else LONG_PATIENCE if NEARLY_GOOD[0] < gap < NEARLY_GOOD[1] else PATIENCE
        self.done = (sharp and gap < tolerance) or self.since_gain >= patience or self.steps >= MOST_PASSES
        if self.done:
            return
        if self.steps:
            cooling = QUICK_COOLING if gap < tolerance else ROUGH_COOLING if self.rough else COOLING
            self.jitter = max(self.jitter * cooling, LEAST_JITTER)
        else:  # Prices from fewer users get the more jitter, the worse they suit these.
            self.jitter = min(max(10 * mismatch, LAST_JITTER), FIRST_JITTER)
        self._step(outcome.exposure, inequality)

    def _step(self, exposure: np.ndarray, inequality: float) -> None:
        now = np.array([max(exposure.sum(), LEAST_TOTAL), inequality])
        if self.steps == 0:
            self.recent, self.expected = now, exposure
        self.steps += 1
        self.recent = MEMORY * self.recent + (1 - MEMORY) * now
        total, inequality = self.recent
        caution = RESPONSE * (1 + 1.5 / self.steps) * self.strength / total
        slope = caution * self.damping * (exposure + total / len(exposure))
        base = exposure - slope * (self.levels + MOMENTUM * self.move)
        order = np.argsort(exposure + self.expected - 1e-9 * self.levels)
        self.expected, levels = equilibrium(base, slope, self.corner, order)
        levels = project(levels, self.corner)
        self.adapt(self.expected - exposure)
        self.levels, self.move = levels, levels - self.levels
        # Gini is a ratio. The shift makes it neither pay nor cost to scale every holder's exposure alike.
        self.prices = self.strength / total * (levels + inequality)

    def _prices(self, levels: np.ndarray, outcome: Outcome) -> np.ndarray:
        return self.strength / max(outcome.exposure.sum(), LEAST_TOTAL) * (levels + gini_of(outcome))

    def certificate(self) -> tuple[np.ndarray, float]:
        # With the shift at this very Gini, no lists that are as equal can lose by these prices.
        return self._prices(self.best_levels, self.best.outcome), 0.0
