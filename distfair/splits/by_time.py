"""Truth as the latest rows: of everyone, or of each user."""

import numpy as np

from distfair.compute.hashing import mix
from distfair.compute.kernels import cpu_loop

# A share of the rows is exact up to this many, and beyond them comes from a stable sample of this size.
SAMPLE_ROWS = 1_000_000


def sampled(user_keys: np.ndarray, item_keys: np.ndarray, table_rows: int) -> np.ndarray:
    """Marks the rows whose times decide where a share is cut. Both keys are for each row."""
    return mix(user_keys ^ item_keys) % np.uint64(-(-table_rows // SAMPLE_ROWS)) == 0


def cut_for(times: np.ndarray, share: float) -> float:
    """The time from which on lies `share` of the rows, and any that tie with the first of them."""
    return float(np.sort(times)[-max(round(share * len(times)), 1)])


@cpu_loop
def latest(starts: np.ndarray, times: np.ndarray, item_keys: np.ndarray, count: int) -> np.ndarray:
    """Marks each user's last `count` rows. Keys order rows of one time, and a row's exact copies go with it."""
    marks = np.zeros(len(times), np.bool_)
    for user in range(len(starts) - 1):
        first, last = starts[user], starts[user + 1]
        order = np.argsort(item_keys[first:last])
        order = first + order[np.argsort(-times[first:last][order], kind="mergesort")]
        taken = 0
        for place, row in enumerate(order):
            before = order[place - 1]
            taken += place == 0 or times[row] != times[before] or item_keys[row] != item_keys[before]
            if taken > count:
                break
            marks[row] = True
    return marks
