"""Finite populations of users whose true losses are known, and samples of them as the sums that shards return."""

from functools import cache

import numpy as np

from distfair.cells import BASELINE, Cell
from distfair.statistics.sums import Sums
from distfair.statistics.within_budget import least_budgets, sequences

BUDGET, USERS = 0.05, 2000
# Each policy's losses. One is a hair over the budget, which is the hardest case.
LOSSES = np.array([0.0025, *np.arange(0.005, 0.05, 0.005), 0.0505, 0.06, 0.08, 0.12])
SWEEPS = {
    "one policy": [("none", None, "far")],
    "two policies": [("none", None, "far"), ("none", None, "pfar")],
    "four policies": [("none", None, name) for name in "abcd"],
    "two, also on three noises": [
        (*noise, name) for noise in [("none", None), *(("gumbel", scale) for scale in (0.1, 0.2, 0.4))] for name in "ab"
    ],
}


def smooth(rng, base):
    """Everyone's accuracy moves a little, as under noise."""
    moves = rng.normal(size=(USERS, len(LOSSES))) * np.sqrt(np.diff(LOSSES, prepend=0))
    return base * (1 - LOSSES + 1.3 * (moves - np.average(moves, 0, base[:, 0])).cumsum(1))


def all_or_nothing(rng, base):
    """A few users lose their hits, and nobody else moves, as under a re-ranker."""
    order = rng.permutation(USERS)
    lost_before = np.empty((USERS, 1))
    lost_before[order, 0] = base[order, 0].cumsum() - base[order, 0]
    return base - (LOSSES * base.sum() - lost_before).clip(0, base)


WORLDS = {"smooth": (smooth, 1), "skewed": (all_or_nothing, 0.8), "rare hits": (all_or_nothing, 0.1)}


def population(world, sweep, seed=0):
    """The cells, and each user's accuracy in them. Policies are independent, which gives the most chances to err."""
    (policy, hit_rate), rng = WORLDS[world], np.random.default_rng(seed)
    base = rng.beta(1.2, 2.8, (USERS, 1)) * (rng.random((USERS, 1)) < hit_rate)
    cells = [BASELINE, *(Cell(*each, float(step)) for each in SWEEPS[sweep] for step in range(1, len(LOSSES) + 1))]
    return cells, np.hstack([base, *(policy(rng, base) for _ in SWEEPS[sweep])])


@cache
def draws(users, trials, seed):
    """How often each of `trials` samples, drawn with replacement, holds each user of the population."""
    return np.random.default_rng(seed).multinomial(users, np.full(USERS, 1 / USERS), trials).astype(np.int8)


def samples(values, users, trials, seed=0):
    drawn = draws(users, trials, seed).astype(float)
    return Sums(np.array([users]), *(drawn @ term for term in (values, values**2, (values - values[:, :1]) ** 2)))


def named_losses(cells, values, users, trials):
    """The true loss of the setting that each sample names, where the costliest is the best for the goal."""
    truth, walks = 1 - values.mean(0) / values[:, 0].mean(), sequences(cells, range(1, len(cells)))
    passing = least_budgets(samples(values, users, trials), cells, walks)[0] <= BUDGET
    return np.where(passing, truth, 0).max(1)
