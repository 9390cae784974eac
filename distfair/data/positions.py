"""From ranks to places in a list."""

import numpy as np
import polars as pl

from distfair.compute.kernels import cpu_loop
from distfair.data.user_rows import UserRows

# Later places are beyond any list's end, and would not fit the engine's integers.
LAST_PLACE = 2**30


def in_list_order(rows: UserRows) -> np.ndarray:
    """The rows by user, list and rank. Ties go to the higher score, then to the earlier item."""
    keys = {"user": rows.user_of_row} | {
        name: -rows.columns[name] if name == "score" else rows.columns[name]
        for name in ("list", "rank", "score", "item")
        if name in rows.columns
    }
    tied = np.ones(max(len(keys["user"]) - 1, 0), bool)
    for key in keys.values():
        if (tied & (key[1:] < key[:-1])).any():
            return pl.DataFrame(keys).select(pl.arg_sort_by(list(keys))).to_series().to_numpy().astype(np.int64)
        tied &= key[1:] == key[:-1]
    return np.arange(len(keys["user"]))


@cpu_loop
def positions_of(starts: np.ndarray, ranks: np.ndarray, first_rank: int) -> np.ndarray:
    """From 0, for lists in order. A gap in the ranks stays an empty place, and a tie takes the next places."""
    positions = np.empty(len(ranks), np.int64)
    for each in range(len(starts) - 1):
        free = 0
        for row in range(starts[each], starts[each + 1]):
            positions[row] = max(int(min(ranks[row], LAST_PLACE)) - first_rank, free)
            free = positions[row] + 1
    return positions
