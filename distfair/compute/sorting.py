"""Sorting rows of scores."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import on_gpu
from distfair.compute.kernels import cpu_kernel, kernel, lanes, rows

SHORT_ROW = 256


def largest(scores: Tensor, count: int) -> Tensor:
    """The `count` largest values of each row, in no order. NaN counts as the largest."""
    if scores.is_cuda:
        return scores.topk(count, sorted=False).values
    return torch.from_numpy(np.stack([np.partition(row, -count)[-count:].copy() for row in scores.numpy()]))


def descending(scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Sort the last axis, ties to the earlier. Returns the sorted scores, whose each is, and each one's rank."""
    flat, short = scores.flatten(0, -2), scores.shape[-1] <= SHORT_ROW
    ranked, order, rank = torch.empty_like(flat), *flat.new_empty(2, *flat.shape, dtype=torch.int32)
    if flat.is_cuda and short:
        on_gpu().sort_by_counting(flat, ranked, order, rank)
    elif flat.is_cuda:
        keys = torch.empty_like(flat, dtype=torch.int64)
        _pack(flat.view(torch.int32), 0, 32, keys)
        _unpack(keys.sort().values, 32, flat, ranked, order, rank)
    else:
        # Narrow keys sort twice as fast. They lose the scores' last bits, which `_mend` makes up for.
        dropped, index_bits, kind = (8, 8, torch.int32) if short else (0, 32, torch.int64)
        keys = torch.empty_like(flat, dtype=kind)
        _pack(flat.view(torch.int32), dropped, index_bits, keys)
        keys.numpy().sort()
        _unpack(keys, index_bits, flat, ranked, order, rank)
        _mend(ranked, order, rank)
    return ranked.view_as(scores), order.view_as(scores), rank.view_as(scores)


@kernel
def _pack(bits: Any, dropped: int, index_bits: int, keys: Any) -> None:
    """Integers that ascend as the scores descend, each carrying its index. NumPy sorts them with vector code."""
    for row in rows(bits.shape[0]):
        for index in lanes(bits.shape[1]):
            magnitude = (bits[row, index] & 0x7FFFFFFF) >> dropped
            keys[row, index] = ((magnitude if bits[row, index] < 0 else -magnitude) << index_bits) + index


@kernel
def _unpack(keys: Any, index_bits: int, scores: Any, ranked: Any, order: Any, rank: Any) -> None:
    for row in rows(keys.shape[0]):
        for place in lanes(keys.shape[1]):
            index = np.uint32(keys[row, place] & (1 << index_bits) - 1)
            ranked[row, place], order[row, place], rank[row, index] = scores[row, index], index, place


@cpu_kernel
def _mend(ranked: Any, order: Any, rank: Any) -> None:
    """An insertion sort, for the few rows that are not in order already."""
    for row in range(len(ranked)):
        scores, owners, misplaced = ranked[row], order[row], False
        for place in range(len(scores) - 1):
            misplaced |= scores[place] < scores[place + 1]
        for start in range(1, len(scores) if misplaced else 0):
            place = start
            while place and scores[place - 1] < scores[place]:
                scores[place - 1], scores[place] = scores[place], scores[place - 1]
                owners[place - 1], owners[place] = owners[place], owners[place - 1]
                rank[row, owners[place - 1]], rank[row, owners[place]] = place - 1, place
                place -= 1
