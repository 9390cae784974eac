"""The sums over users that every table is made from, for each group of users, metric and cell."""

from typing import Any, NamedTuple

import numpy as np

from distfair.compute.kernels import cpu_kernel

# The count, the sum, the sum of squares, and the sum of squared differences from the first cell (the unchanged lists).
MOMENTS = 4


class Moments(NamedTuple):
    segments: np.ndarray  # those that have a user
    sums: np.ndarray  # float64 [segments, MOMENTS, metrics, cells]


def moments(values: np.ndarray, membership: np.ndarray) -> Moments:
    """`values` is [metrics, users, cells], NaN if undefined. `membership` [users, n] has each user's rows, or −1."""
    segments = np.flatnonzero(np.bincount(membership[membership >= 0]))
    places = np.where(membership >= 0, np.searchsorted(segments, membership), -1)
    sums = np.zeros((len(segments), MOMENTS, len(values), values.shape[2]))
    _accumulate(np.ascontiguousarray(values), places, sums)
    return Moments(segments, sums)


@cpu_kernel
def _accumulate(values: Any, places: Any, sums: Any) -> None:
    for metric in range(values.shape[0]):
        for user in range(values.shape[1]):
            unchanged = np.float64(values[metric, user, 0])
            for place in places[user]:
                if place < 0:
                    continue
                count, total = sums[place, 0, metric], sums[place, 1, metric]
                squares, moves = sums[place, 2, metric], sums[place, 3, metric]
                for cell in range(values.shape[2]):
                    value = np.float64(values[metric, user, cell])
                    move = value - unchanged
                    defined = value == value
                    value = value if defined else np.float64(0)
                    count[cell] += defined
                    total[cell] += value
                    squares[cell] += value * value
                    moves[cell] += move * move if move == move else np.float64(0)
