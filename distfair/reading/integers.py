"""Codes for whole numbers that lie close together, by a table in place of a hash."""

import numpy as np

from distfair.compute.kernels import cpu_kernel

# The table may have this many places for each row.
PLACES_PER_ROW = 4


def encode_dense(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Each row's code, and the distinct numbers. None if they are too far apart."""
    if numbers.dtype == np.uint64 and numbers.max() >= 2**63:
        return None
    if numbers.dtype not in (np.int32, np.int64):
        numbers = numbers.astype(np.int64)
    low, high = _extremes.on_cpu(numbers)
    if high - low >= PLACES_PER_ROW * len(numbers):
        return None
    table, codes = np.zeros(high - low + 1, np.int32), np.empty(len(numbers), np.int32)
    distinct = np.empty(min(len(table), len(numbers)), np.int64)
    count = _encode.on_cpu(numbers, low, table, codes, distinct)
    return codes, distinct[:count]


@cpu_kernel
def _extremes(numbers: np.ndarray) -> tuple[int, int]:
    low = high = numbers[0]
    for row in range(len(numbers)):
        low, high = min(low, numbers[row]), max(high, numbers[row])
    return low, high


@cpu_kernel
def _encode(numbers: np.ndarray, low: int, table: np.ndarray, codes: np.ndarray, distinct: np.ndarray) -> int:
    count = 0
    for row in range(len(numbers)):
        place = np.uint64(numbers[row] - low)
        if table[place] == 0:
            distinct[count] = numbers[row]
            count += 1
            table[place] = count
        codes[row] = table[place] - 1
    return count
