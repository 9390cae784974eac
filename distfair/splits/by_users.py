"""Training, validation and test users, chosen by hashes of their ids so that new rows reshuffle nothing."""

from typing import NamedTuple

import numpy as np

from distfair.compute.hashing import mix
from distfair.compute.sparse import CSR

TRAINING, VALIDATION, TEST, DROPPED = range(4)
# For judging a model when the job itself holds no truth out.
USUAL_TRUTH_SHARE = 0.2


class Bounds(NamedTuple):
    """On users' draws, from 0 to 1. The groups come from opposite ends, so that larger ones keep all of their users."""

    test_below: float = 0.0
    validation_above: float = 1.0

    @classmethod
    def of_share(cls, share: float) -> "Bounds":
        return cls(share, 1 - share)

    @classmethod
    def of_count(cls, count: int, draws: np.ndarray) -> "Bounds":
        """`draws` holds at least the `count` least and greatest."""
        ordered, count = np.sort(draws), min(count, len(draws))
        return cls(np.nextafter(ordered[count - 1], 2), np.nextafter(ordered[-count], -1))

    def groups(self, draws: np.ndarray) -> np.ndarray:
        return np.where(draws < self.test_below, TEST, np.where(draws > self.validation_above, VALIDATION, TRAINING))


def extremes(draws: np.ndarray, count: int) -> np.ndarray:
    ordered = np.sort(draws)
    return ordered if len(ordered) <= 2 * count else np.concatenate([ordered[:count], ordered[len(draws) - count :]])


def held_out(matrix: CSR, user_keys: np.ndarray, item_keys: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    """Marks the entries that are truth: each user's `share`, rounded down."""
    user = matrix.row_of_entry
    # The margin keeps 0.29 · 100 from rounding down to 28.
    quota = np.floor(matrix.sizes * share + 1e-9)
    entries = np.flatnonzero(quota[user])
    user = user[entries]
    draws = mix(user_keys[user] ^ item_keys[matrix.columns[entries]])
    order = np.argsort((user.astype(np.uint64) << np.uint64(32)) | (draws >> np.uint64(32)), kind="stable")
    is_truth = np.zeros(len(matrix.columns), bool)
    is_truth[entries[order]] = entries - matrix.starts[user] < quota[user]
    return is_truth
