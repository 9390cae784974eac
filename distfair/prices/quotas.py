"""The search for the prices that keep shares of exposure within bounds, at the least loss of worth."""

from typing import NamedTuple

import numpy as np

from distfair.prices.search import LAST_JITTER, LONGER, MOMENTUM, Outcome, Search, Trial

# A share counts as within its bound up to this, and the search aims twenty times nearer.
ALLOWED_MISS = 0.002
AIM, COST_TOLERANCE = ALLOWED_MISS / 20, 0.002
# The first steps' caution; jitter's factor from pass to pass; and its most when the search turns to more users.
RESPONSE, COOLING, WARM_JITTER = 25.0, 0.9, 0.5
PATIENCE, MOST_PASSES, CLOSING_PASSES = 25, 200, 100
# Until a price first goes too far, nothing is known of its size, and its steps grow by this.
GROWTH = 1.3


class Bounds(NamedTuple):
    """On each holder's share of exposure. 0 and 1 bind nothing."""

    floors: np.ndarray
    caps: np.ndarray

    def part_way(self, today: np.ndarray, part: float) -> "Bounds":
        """The bounds that today's shares miss, moved towards those shares."""
        floors = np.minimum(self.floors, today + part * (self.floors - today))
        return Bounds(floors, np.maximum(self.caps, today + part * (self.caps - today)))

    def misses(self, exposure: np.ndarray) -> np.ndarray:
        return np.abs(exposure - exposure.clip(self.floors, self.caps))


class QuotaSearch(Search):
    """No price passes `ceiling`, which outweighs any worth. A bound that cannot be met is then approached."""

    def __init__(self, strength: float, quota: Bounds, ceiling: float) -> None:
        super().__init__(strength, len(quota.floors))
        self.quota, self.ceiling = quota, ceiling

    def gain(self, outcome: Outcome, unchanged: Outcome) -> float:
        bounds = self.quota.part_way(unchanged.exposure, self.strength)
        return float(bounds.misses(unchanged.exposure).sum() - bounds.misses(outcome.exposure).sum())

    def restart(self, warm: bool) -> None:
        self.bounds = self.quota.part_way(self.unchanged.exposure, self.strength)
        self.bracketed, self.closing = np.zeros(len(self.prices), bool), 0
        self.done = not self.bounds.misses(self.unchanged.exposure).any()
        self.common_step, self.common_short = 0.3, 0.0
        if not warm and not self.done:
            self._step(self.unchanged)

    def observe(self, outcome: Outcome) -> None:
        self.passes += 1
        if self.closing:
            self._close(outcome)
        elif not self._settled(outcome):
            # Prices from fewer users get the more jitter, the more they miss by among these.
            reheated = min(20 * self._avoidable_misses(outcome).sum(), WARM_JITTER)
            self.jitter = max(LAST_JITTER, self.jitter * COOLING if self.steps else reheated)
            self._step(outcome)
        elif self.rough:
            self.done = True
        else:
            self.prices, self.jitter, best = self.best
            self.damping = np.minimum(self.damping, 10)
            self._close(best)

    def _settled(self, outcome: Outcome) -> bool:
        # A miss is charged more than its price, so that no lists look better for falling short.
        charge = 2 * np.abs(self.prices) + 0.01
        merit, best = (
            lists.worth - (charge * self.bounds.misses(lists.exposure)).sum() for lists in (outcome, self.best.outcome)
        )
        if merit > best:
            self.best = Trial(self.prices, self.jitter, outcome)
        tolerance = COST_TOLERANCE * (self.unchanged.worth - outcome.worth) * (5 if self.rough else 1)
        sharp, misses = self.jitter <= LAST_JITTER, self._avoidable_misses(outcome)
        growing = (misses > AIM) & ~self.bracketed
        self.since_gain = 0 if merit > best + tolerance / 10 or growing.any() else self.since_gain + sharp
        mismatch = self._overshoot(self.prices, outcome.exposure) + (np.abs(self.prices) * misses).sum()
        patience = PATIENCE // 5 if self.rough else PATIENCE
        met = sharp and misses.sum() <= AIM and mismatch <= tolerance
        return met or self.since_gain >= patience or self.steps >= MOST_PASSES

    def _close(self, outcome: Outcome) -> None:
        """Lists come in whole places, so the best prices leave some shares just short. Move only those on."""
        if self.bounds.misses(outcome.exposure).sum() < self.bounds.misses(self.best.outcome.exposure).sum() - AIM / 10:
            self.best = Trial(self.prices, self.jitter, outcome)
        self.closing += 1
        self.done = self._avoidable_misses(outcome).sum() <= ALLOWED_MISS / 2 or self.closing > CLOSING_PASSES
        wanted = outcome.exposure.clip(*self.bounds) - outcome.exposure
        self.damping *= np.where(wanted != 0, 1 / 1.15, 1.1)
        self.prices = (self.prices + wanted / self._slope(outcome.exposure)).clip(-self.ceiling, self.ceiling)

    def _avoidable_misses(self, outcome: Outcome) -> np.ndarray:
        return self.bounds.misses(outcome.exposure) * (np.abs(self.prices) < self.ceiling)

    def _slope(self, exposure: np.ndarray) -> np.ndarray:
        return RESPONSE * self.damping * (exposure + exposure.clip(*self.bounds) + 0.3 / len(exposure))

    def _step(self, outcome: Outcome) -> None:
        self.steps += 1
        exposure, (floors, caps) = outcome.exposure, self.bounds
        slope, start = self._slope(exposure), self.prices + MOMENTUM * self.move
        reward = (start + self._common_rise(exposure) + (floors - exposure) / slope).clip(0, self.ceiling)
        penalty = (start + (caps - exposure) / slope).clip(-self.ceiling, 0)
        prices = reward * (floors > 0) + penalty * (caps < 1)
        side = np.where(prices == 0, self.prices, prices)
        residual = np.where(side > 0, floors, np.where(side < 0, caps, exposure)) - exposure
        self.bracketed |= residual * self.residual < 0
        self.adapt(residual, np.where(self.bracketed, LONGER, GROWTH))
        self.prices, self.move = prices, prices - self.prices

    def _common_rise(self, exposure: np.ndarray) -> np.ndarray:
        """Holders with floors mostly take from each other. To gain on the rest, their prices must rise together."""
        rivals = self.bracketed & (self.prices > 0) & (self.prices < self.ceiling)
        short = (self.bounds.floors - exposure)[rivals].sum()
        agreement, self.common_short = short * self.common_short, short
        self.common_step = min(self.common_step * (1.2 if agreement > 0 else 0.5 if agreement < 0 else 1), 2)
        return rivals * self.common_step * short

    def _overshoot(self, prices: np.ndarray, exposure: np.ndarray) -> float:
        """The worth that is spent on taking shares further than their bounds."""
        return float((prices * (exposure - self._reached(prices, exposure))).sum())

    def _reached(self, prices: np.ndarray, exposure: np.ndarray) -> np.ndarray:
        """The bound behind each price, eased to the exposure where that misses it."""
        return np.where(prices > 0, np.minimum(self.bounds.floors, exposure), np.maximum(self.bounds.caps, exposure))

    def certificate(self) -> tuple[np.ndarray, float]:
        prices, _, outcome = self.best
        return prices, float((prices * self._reached(prices, outcome.exposure)).sum())
