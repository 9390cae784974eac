"""Sorting rows of scores."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import on_gpu
from distfair.compute.kernels import cpu_kernel, kernel, lanes, rows

SHORT_ROW = 256
_ONE = np.uint64(1)


def descending(scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Sort the last axis, ties to the earlier. Returns the sorted scores, whose each is, and each one's rank."""
    flat, short = scores.flatten(0, -2), scores.shape[-1] <= SHORT_ROW
    ranked, order, rank = torch.empty_like(flat), *flat.new_empty(2, *flat.shape, dtype=torch.int32)
    if flat.is_cuda and short:
        on_gpu().sort_by_counting(flat, ranked, order, rank)
    elif flat.is_cuda:
        sort_by_keys(flat, ranked, order, rank)
    else:
        keys = torch.empty_like(flat, dtype=torch.int32 if short else torch.int64)
        if short:
            _pack_narrow(flat.view(torch.int32), (flat.shape[1] - 1).bit_length(), keys)
        else:
            _pack(flat.view(torch.int32), keys)
        keys.numpy().sort()
        _unpack_and_mend(keys, (flat.shape[1] - 1).bit_length(), flat, ranked, order, rank)
    return ranked.view_as(scores), order.view_as(scores), rank.view_as(scores)


def sort_by_keys(scores: Tensor, ranked: Tensor, order: Tensor, rank: Tensor) -> None:
    keys = torch.empty_like(scores, dtype=torch.int64)
    _pack(scores.view(torch.int32), keys)
    _unpack(keys.sort().values, scores, ranked, order, rank)


@kernel
def _pack(bits: Any, keys: Any) -> None:
    """Integers that ascend as the scores descend, each carrying its index. NumPy sorts them with vector code."""
    for row in rows(bits.shape[0]):
        for index in lanes(bits.shape[1]):
            magnitude = np.int64(bits[row, index]) & 0x7FFFFFFF
            keys[row, index] = ((magnitude if bits[row, index] < 0 else -magnitude) << 32) + index


@kernel
def _unpack(keys: Any, scores: Any, ranked: Any, order: Any, rank: Any) -> None:
    for row in rows(keys.shape[0]):
        for place in lanes(keys.shape[1]):
            index = np.uint32(keys[row, place] & 0xFFFFFFFF)
            ranked[row, place], order[row, place], rank[row, index] = scores[row, index], index, place


@cpu_kernel
def _pack_narrow(bits: Any, index_bits: int, keys: Any) -> None:
    """Narrow keys sort twice as fast. The index takes the place of the score's last bits."""
    kept = np.int32(0x7FFFFFFF >> index_bits << index_bits)
    for row in range(len(bits)):
        row_bits, row_keys = bits[row], keys[row]
        for index in range(len(row_bits)):
            magnitude = np.int32(row_bits[index] & kept)
            row_keys[index] = np.int32(magnitude if row_bits[index] < 0 else np.int32(-magnitude)) | np.int32(index)


@cpu_kernel
def _unpack_and_mend(keys: Any, index_bits: int, scores: Any, ranked: Any, order: Any, rank: Any) -> None:
    """An insertion sort moves the few scores that differ only in bits that their keys lack."""
    mask = (1 << index_bits) - 1
    for row in range(len(keys)):
        row_keys, row_scores, row_ranked, row_order, row_rank = (
            keys[row],
            scores[row],
            ranked[row],
            order[row],
            rank[row],
        )
        least = np.float32(np.inf)
        for start in range(len(row_keys)):
            index, place = np.uint64(row_keys[start] & mask), np.uint64(start)
            score = row_scores[index]
            if score > least:
                while place and row_ranked[place - _ONE] < score:
                    row_ranked[place], row_order[place] = row_ranked[place - _ONE], row_order[place - _ONE]
                    row_rank[row_order[place]] = place
                    place -= _ONE
            else:
                least = score
            row_ranked[place], row_order[place], row_rank[index] = score, index, place
