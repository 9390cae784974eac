"""Scores that mark an item as excluded: −inf, or more than 1,000 times the other scores' range below them.

A few scores can look like that by chance, so a user's own scores settle it only if there are several. Otherwise the
scores of the whole table must show the same gap.
"""

from typing import NamedTuple

import numpy as np

from distfair.compute.kernels import cpu_loop
from distfair.data.user_rows import UserRows

GAP = 1000
# A gap under this many of a user's scores needs no support from the table.
CONVINCING_SCORES = 5
# Fewer scores than this share of a table, above varied ones, are pinned items and not the table's real scores.
LEAST_REAL_SHARE = 0.1


class TableMask(NamedTuple):
    ceiling: float = -np.inf  # the highest masked score
    constant: bool = True  # whether the masked scores are a few fixed values, which no user has as real scores


def magnitudes(scores: np.ndarray) -> np.ndarray:
    """[n, 3]: the least, the greatest and the count of the finite scores of each sign and binary exponent."""
    bins = _bins(scores)
    return bins[bins[:, 2] > 0]


def table_mask(magnitudes: np.ndarray) -> TableMask:
    """From the magnitudes of all of a table's pieces."""
    rows = magnitudes[np.argsort(-magnitudes[:, 1])].tolist()
    lowest, count = np.inf, 0
    for at, (least, _, size) in enumerate(rows[:-1]):
        lowest, count, below = min(lowest, least), count + size, rows[at + 1 :]
        if 0 < GAP * (rows[0][1] - lowest) < lowest - below[0][1]:
            constant = all(low == high for low, high, _ in below)
            if constant or count >= LEAST_REAL_SHARE * magnitudes[:, 2].sum():
                return TableMask(below[0][1], constant)
    return TableMask()


def unmasked(rows: UserRows, mask: TableMask) -> UserRows:
    scores = rows.columns["score"]
    return rows.keep(_real(rows.starts, scores, mask.ceiling, mask.constant))


@cpu_loop
def _bins(scores: np.ndarray) -> np.ndarray:
    bins, bits = np.zeros((4096, 3)), scores.view(np.uint64)
    bins[:, 0], bins[:, 1] = np.inf, -np.inf
    for row, score in enumerate(scores):
        if score > -np.inf:
            at = bits[row] >> np.uint64(52)
            bins[at, 0], bins[at, 1] = min(bins[at, 0], score), max(bins[at, 1], score)
            bins[at, 2] += 1
    return bins


@cpu_loop
def _real(starts: np.ndarray, scores: np.ndarray, ceiling: float, constant: bool) -> np.ndarray:
    real = np.empty(len(scores), np.bool_)
    for user in range(len(starts) - 1):
        own, marks = scores[starts[user] : starts[user + 1]], real[starts[user] : starts[user + 1]]
        highest, lowest, floor = -np.inf, np.inf, ceiling
        for score in own:
            highest, lowest = max(highest, score), min(lowest, score if score > ceiling else np.inf)
        if highest <= ceiling and not constant:
            floor = -np.inf  # This user's scores are on another scale.

        # Only scores this close to the best can have such a gap under them, so most users need no sort.
        near, close = highest - (highest / GAP - lowest / GAP), 0
        for score in own:
            close += score >= near
        if close >= CONVINCING_SCORES:
            ordered = np.sort(own[own > ceiling])
            for masked in range(1, min(len(ordered) - CONVINCING_SCORES, len(ordered) // 2) + 1):
                if 0 < GAP * (highest - ordered[masked]) < ordered[masked] - ordered[masked - 1]:
                    floor = ordered[masked - 1]
        for at in range(len(own)):
            marks[at] = own[at] > floor
    return real
