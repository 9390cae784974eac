"""The count, sum and sum of squares of each metric, for each segment of users."""

from typing import Any, NamedTuple

import numpy as np
import torch

from distfair.compute.kernels import kernel


class Moments(NamedTuple):
    segments: np.ndarray  # those that have a user
    sums: np.ndarray  # float64 [segments, 3, metrics, cells]


def moments(values: np.ndarray, membership: np.ndarray) -> Moments:
    """`values` is [metrics, users, cells]. `membership` [users, n] names each user's segments, or holds −1."""
    segments = np.unique(membership[membership >= 0])
    places = np.where(membership >= 0, np.searchsorted(segments, membership), -1)
    sums = torch.zeros(len(segments), 3, len(values), values.shape[2], dtype=torch.float64)
    _accumulate(torch.from_numpy(values), torch.from_numpy(places), sums)
    return Moments(segments, sums.numpy())


@kernel
def _accumulate(values: Any, places: Any, sums: Any) -> None:
    for metric in range(values.shape[0]):
        for user in range(values.shape[1]):
            for place in places[user]:
                if place < 0:
                    continue
                count, total, squares = sums[place, 0, metric], sums[place, 1, metric], sums[place, 2, metric]
                for cell in range(values.shape[2]):
                    value = np.float64(values[metric, user, cell])
                    defined = value == value
                    value = value if defined else np.float64(0)
                    count[cell] += defined
                    total[cell] += value
                    squares[cell] += value * value
