"""Drive the searches of several cells together, over ever more users, and check what they find.

Each search is a function of its own cell and the data alone. So a cell has the same prices in any sweep.
"""

import operator
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np

from distfair.compute import hardware
from distfair.prices.search import Outcome, Search

# One pass: the outcome of each (prices, jitter) on a range of users.
Measure = Callable[[Sequence[tuple[np.ndarray, float]], range], list[Outcome]]

# The first sample has at least this many lists, and this many for each price. Each later one is GROWTH times larger.
LEAST_LISTS, LISTS_PER_PRICE, GROWTH = 2048, 2, 6
THREADED_PRICES = 10_000  # With fewer, a step is mostly Python, and threads would only wait for each other.
LEAST_GAIN = 0.002  # A share of a smaller one says nothing.


class Solution(NamedTuple):
    prices: np.ndarray
    jitter: float
    outcome: Outcome
    unchanged: Outcome
    gap: float  # as a share of the unchanged lists' worth
    carry_over: float  # NaN if there is no gain to carry
    passes: int


def sample_sizes(users: int, rounds: int, holders: int) -> list[int]:
    """The last two are half of the users, and all."""
    sizes = [users // 2, users] if users > 1 else [users]
    while sizes[0] // GROWTH * rounds >= max(LEAST_LISTS, LISTS_PER_PRICE * holders) and sizes[0] >= GROWTH:
        sizes.insert(0, sizes[0] // GROWTH)
    return sizes


def solve(searches: Sequence[Search], measure: Measure, sizes: list[int]) -> list[Solution]:
    no_prices, carried = (np.zeros_like(searches[0].prices), 0.0), [np.nan] * len(searches)
    for size in sizes:
        [unchanged] = measure([no_prices], range(size))
        for search in searches:
            search.begin(unchanged, rough=size < sizes[-1])
        while active := [search for search in searches if not search.done]:
            outcomes = measure([(search.prices, search.jitter) for search in active], range(size))
            _observe(active, outcomes)
        if size == sizes[-1] // 2:
            others = measure([no_prices, *(search.best[:2] for search in searches)], range(size, sizes[-1]))
            carried = [
                _carry_over(search, lists, others[0]) for search, lists in zip(searches, others[1:], strict=True)
            ]

    # Without jitter, lists have the most of worth + price that any lists can have.
    certificates = [search.certificate() for search in searches]
    bounds = measure([(prices, 0.0) for prices, _ in certificates], range(sizes[-1]))
    solutions = []
    for search, (prices, earned), most, carry_over in zip(searches, certificates, bounds, carried, strict=True):
        gap = most.worth + (prices * most.exposure).sum() - earned - search.best.outcome.worth
        share = max(gap, 0.0) / (unchanged.worth or 1)
        solutions.append(Solution(*search.best, unchanged, share, carry_over, search.passes))
    return solutions


def _observe(searches: list[Search], outcomes: list[Outcome]) -> None:
    steps = [partial(search.observe, outcome) for search, outcome in zip(searches, outcomes, strict=True)]
    if len(searches[0].prices) < THREADED_PRICES:
        for step in steps:
            step()
    else:
        with ThreadPoolExecutor(hardware.cores()) as threads:
            list(threads.map(operator.call, steps))


def _carry_over(search: Search, unseen: Outcome, unchanged: Outcome) -> float:
    """The gain among users whom the search has not seen, as a share of that among those whom it has."""
    seen = search.gain(search.best.outcome, search.unchanged)
    return search.gain(unseen, unchanged) / seen if seen > LEAST_GAIN else np.nan
