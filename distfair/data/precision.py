"""Scores as float32, in exactly the order of their float64 values and ranks."""

import math
from typing import NamedTuple

import numpy as np

from distfair.compute.kernels import cpu_loop, helper
from distfair.data.user_rows import UserRows

# Scores are shifted where their differences would lose over ten bits, and scaled where these are outside this range.
SHIFT_RATIO, TAME = 1024, 2.0**20
# Tied scores move apart by at least this much, which keeps them clear of subnormal numbers.
LEAST_STEP = 1e-30
# Beyond this many scores, sorting them is quicker than comparing those that share a slot.
SHORT = 512
SLOTS, SPREAD = 2**13, np.uint64(0x9E3779B1)


class Narrowed(NamedTuple):
    """A score is `offset + unit · value`. Most users have an offset of 0 and a unit of 1."""

    values: np.ndarray  # float32, for each row
    offset: np.ndarray  # for each user
    unit: np.ndarray


def narrowed(rows: UserRows) -> Narrowed:
    """From `score`, and a `rank` that breaks its ties."""
    scores = rows.columns["score"]
    found = Narrowed(*_shifted(rows.starts, scores))
    ranks = rows.columns.get("rank")
    if ranks is not None or scores.dtype != np.float32 or found.offset.any():
        ranks = np.zeros(0) if ranks is None else ranks.astype(np.float64)
        _separate(rows.starts, scores.astype(np.float64, copy=False), ranks, found.values)
    return found


@cpu_loop
def _shifted(starts: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    values, offsets, units = np.empty(len(scores), np.float32), np.zeros(len(starts) - 1), np.ones(len(starts) - 1)
    for user in range(len(starts) - 1):
        own, kept = scores[starts[user] : starts[user + 1]], values[starts[user] : starts[user + 1]]
        highest, lowest = -np.inf, np.inf
        for score in own:
            highest, lowest = max(highest, np.float64(score)), min(lowest, np.float64(score))
        half_range = highest / 2 - lowest / 2
        if len(own) and abs(highest) > (2 * SHIFT_RATIO * half_range if half_range else TAME):
            offsets[user] = highest
        if half_range > TAME or 0 < half_range < 1 / TAME:
            units[user] = 2.0 ** (math.frexp(half_range)[1] - 1)
        offset, unit = offsets[user], units[user]
        for row in range(len(own)):
            kept[row] = (own[row] - offset) / unit
    return values, offsets, units


@helper
def _may_tie(values: np.ndarray, seen_by: np.ndarray, user: int) -> bool:
    """Only values that share a slot are compared, so most users need no sort."""
    for row in range(len(values)):
        slot = (
            np.uint64(np.float32(values[row] + np.float32(0)).view(np.uint32)) * SPREAD >> np.uint64(20)
        ) % np.uint64(SLOTS)
        if seen_by[slot] == user and row >= SHORT:
            return True
        for other in range(row if seen_by[slot] == user else 0):
            if values[other] == values[row]:
                return True
        seen_by[slot] = user
    return False


@cpu_loop
def _separate(starts: np.ndarray, scores: np.ndarray, ranks: np.ndarray, values: np.ndarray) -> None:
    """Lower each value that ties with one that should come before it, by the least step."""
    seen_by = np.full(SLOTS, -1, np.int32)
    for user in range(len(starts) - 1):
        first, last = starts[user], starts[user + 1]
        if not _may_tie(values[first:last], seen_by, user):
            continue
        order = np.argsort(ranks[first:last], kind="mergesort") if len(ranks) else np.arange(last - first)
        order = first + order[np.argsort(-scores[first:last][order], kind="mergesort")]
        for place in range(1, len(order)):
            above, row = order[place - 1], order[place]
            if scores[row] == scores[above] and (len(ranks) == 0 or ranks[row] == ranks[above]):
                values[row] = values[above]
            elif values[row] >= values[above]:
                below = np.nextafter(values[above], np.float32(-np.inf))
                values[row] = min(below, values[above] - np.float32(LEAST_STEP))
