"""Bring the rows of some batches together by user: a counting sort that writes each value once."""

from collections.abc import Sequence

import numpy as np

from distfair.compute.kernels import cpu_loop
from distfair.compute.sparse import starts_of

GLANCE_ROWS = 256


class Grouping:
    def __init__(self, codes: Sequence[np.ndarray], places: Sequence[np.ndarray], users: int) -> None:
        """For each batch: every row's code for its user, and each code's place among all users."""
        sizes = np.zeros(users, np.int64)
        for batch in zip(codes, places, strict=True):
            _count(*batch, sizes)
        self.codes, self.places, self.starts = codes, places, starts_of(sizes)

    def numbers(self, batches: Sequence[np.ndarray]) -> np.ndarray:
        """As float32 where that loses nothing."""
        narrow = all(_fits_float32(values[:GLANCE_ROWS]) and _fits_float32(values) for values in batches)
        result = np.empty((self.starts[-1], *batches[0].shape[1:]), np.float32 if narrow else batches[0].dtype)
        ends = self.starts[:-1].copy()
        for codes, places, values in zip(self.codes, self.places, batches, strict=True):
            _place(codes, places, ends, values, result)
        return result

    def keys(self, batches: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        """Each batch is every row's code for a text, and each code's key."""
        result, ends = np.empty(self.starts[-1], np.uint64), self.starts[:-1].copy()
        for codes, places, (texts, keys) in zip(self.codes, self.places, batches, strict=True):
            _place_keys(codes, places, ends, texts, keys, result)
        return result


def _fits_float32(values: np.ndarray) -> bool:
    with np.errstate(over="ignore"):
        return values.dtype.kind == "f" and bool((values.astype(np.float32, copy=False) == values).all())


# Rows of one user mostly follow each other, so these loops look a user up only when it changes.


@cpu_loop
def _count(codes: np.ndarray, places: np.ndarray, sizes: np.ndarray) -> None:
    first = 0
    for row in range(1, len(codes) + 1):
        if row == len(codes) or codes[row] != codes[first]:
            sizes[places[codes[first]]] += row - first
            first = row


@cpu_loop
def _place(codes: np.ndarray, places: np.ndarray, ends: np.ndarray, values: np.ndarray, result: np.ndarray) -> None:
    row = 0
    while row < len(codes):
        code = codes[row]
        end = ends[places[code]]
        while row < len(codes) and codes[np.uint64(row)] == code:
            result[np.uint64(end)] = values[np.uint64(row)]
            row, end = row + 1, end + 1
        ends[places[code]] = end


@cpu_loop
def _place_keys(
    codes: np.ndarray, places: np.ndarray, ends: np.ndarray, texts: np.ndarray, keys: np.ndarray, result: np.ndarray
) -> None:
    row = 0
    while row < len(codes):
        code = codes[row]
        end = ends[places[code]]
        while row < len(codes) and codes[np.uint64(row)] == code:
            result[np.uint64(end)] = keys[np.uint32(texts[np.uint64(row)])]
            row, end = row + 1, end + 1
        ends[places[code]] = end
