"""Hashes that never change: splits, samples and draws must survive upgrades and new rows."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import TypeVar

import numpy as np

Bits = TypeVar("Bits", np.ndarray, np.uint64)


def keys_of(ids: Iterable[str], seed: int, purpose: str) -> np.ndarray:
    """One uint64 for each id. Keys for different purposes are unrelated."""
    prefix = f"{seed}/{purpose}/"
    digests = bytearray().join(blake2b((prefix + text).encode(), digest_size=8).digest() for text in ids)
    return np.frombuffer(digests, "<u8")


def mix(bits: Bits) -> Bits:
    """SplitMix64's finaliser (Steele et al. 2014). `mix(a ^ b)` is a key for the pair of keys a and b."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))
