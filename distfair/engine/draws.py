"""Random numbers as a function of the user, the kind of noise, the round and the place, with no state between them."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.compute import hashing
from distfair.compute.kernels import helper, kernel, lanes, rows, split

_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_mix = helper(hashing.mix)


def uniforms(user_keys: Tensor, kind: str, rounds: range, places: Tensor) -> Tensor:
    """[users, rounds, places] in (0, 1), ends excluded. `places` is int64 [users, places]."""
    result = places.new_empty(len(places), len(rounds), places.shape[1], dtype=torch.float32)
    _fill(user_keys ^ _key_of(kind), rounds.start, places.contiguous(), result)
    return result


@cache
def _key_of(kind: str) -> int:
    return int(hashing.keys_of([kind], 0, "noise").view(np.int64)[0])


@kernel
def _fill(keys: Any, first_round: int, places: Any, result: Any) -> None:
    for row in rows(result.shape[0] * result.shape[1]):
        user, turn = split(row, result.shape[1])
        state = _mix(np.uint64(keys[user]) + np.uint64(first_round + turn) * _GOLDEN_GAMMA)
        own_places, draws = places[user], result[user, turn]
        for place in lanes(len(draws)):
            bits = _mix(state + np.uint64(own_places[place]) * _GOLDEN_GAMMA) >> np.uint64(41)
            draws[place] = (np.float32(np.int32(bits)) + np.float32(0.5)) * np.float32(2**-23)
