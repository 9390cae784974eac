"""Distinct ids, and finding them by their keys."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from distfair.compute.hashing import keys_of
from distfair.compute.kernels import cpu_loop
from distfair.errors import RunError

# Arrow works on the calling thread. Polars hands each step to its pool, which costs more than a few ids do.
MANY_IDS = 2000


def union(parts: Iterable[pl.Series]) -> pl.Series:
    """Sorted, so that the order of rows leaves no trace."""
    distinct = pa.chunked_array([part.to_arrow() for part in parts if len(part)], pa.large_string()).unique()
    return _in_order(distinct)


def _in_order(texts: pa.Array) -> pl.Series:
    return pl.Series("id", texts.sort()) if len(texts) < MANY_IDS else pl.Series("id", texts).sort()


def numbered(texts: pa.Array) -> tuple[pl.Series, np.ndarray]:
    """The distinct texts, sorted, and the place of each text among them."""
    distinct = texts.unique().sort()
    return pl.Series("id", distinct), pc.index_in(texts, distinct).to_numpy()


def distinct_keys(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Ascending; where one of each stands; and each key's place among them. `np.unique` sorts more slowly."""
    order = keys.argsort()
    ascending, is_first, places = keys[order], np.ones(len(keys), bool), np.empty_like(order)
    is_first[1:] = ascending[1:] != ascending[:-1]
    places[order] = is_first.cumsum() - 1
    return ascending[is_first], order[is_first], places


@dataclass(frozen=True)
class KeyIndex:
    """A hash table from keys to their places."""

    keys: np.ndarray
    slots: np.ndarray

    @classmethod
    def of(cls, keys: np.ndarray) -> "KeyIndex":
        slots = np.full(4 << len(keys).bit_length(), -1, np.int32)
        if not _insert(keys, slots):
            raise RunError("two ids have the same 64-bit hash. Run with another seed.")
        return cls(keys, slots)

    @classmethod
    def of_items(cls, items: pl.Series, seed: int) -> "KeyIndex":
        return cls.of(keys_of(items, seed, "item"))

    def __len__(self) -> int:
        return len(self.keys)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The place of each, or −1."""
        return _find(self.keys, self.slots, keys)


@cpu_loop
def _insert(keys: np.ndarray, slots: np.ndarray) -> bool:
    last = np.uint64(len(slots) - 1)
    for place, key in enumerate(keys):
        slot = key & last
        while slots[slot] >= 0:
            if keys[slots[slot]] == key:
                return False
            slot = (slot + np.uint64(1)) & last
        slots[slot] = place
    return True


@cpu_loop
def _find(keys: np.ndarray, slots: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    places, last = np.empty(len(wanted), np.int32), np.uint64(len(slots) - 1)
    for row, key in enumerate(wanted):
        slot = key & last
        while slots[slot] >= 0 and keys[np.uint32(slots[slot])] != key:
            slot = (slot + np.uint64(1)) & last
        places[row] = slots[slot]
    return places
