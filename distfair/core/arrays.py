"""Array steps that are quickest in different libraries on the CPU and on a GPU.

Each gives a user the same bits whatever the size of the batch around them, which torch's own sums do not promise.
"""

import importlib
import warnings
from types import ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.core.kernels import helper, kernel, lanes, rows, summing_kernel, tasks

SCRATCH_BYTES = 2**28
COUNTING_SORT_LIMIT = 256

# Ray shares weights as read-only arrays, and nothing here writes to them.
warnings.filterwarnings("ignore", "The given NumPy array is not writable", module=__name__)


def tensor(array: np.ndarray, device: torch.device) -> Tensor:
    """Shares the array's memory on the CPU."""
    array = np.ascontiguousarray(array.view(np.int64) if array.dtype == np.uint64 else array)
    return torch.from_numpy(array).to(device)


def to_host(values: Tensor) -> np.ndarray:
    if values.is_cuda:
        values = torch.empty(values.shape, dtype=values.dtype, pin_memory=True).copy_(values)
    return values.numpy()


def worker_count(like: Tensor, task_count: int, scratch_bytes: int) -> int:
    """How many workers a kernel may use when each needs its own scratch space."""
    return max(1, min(task_count, SCRATCH_BYTES // scratch_bytes)) if like.is_cuda else 1


def on_gpu() -> ModuleType:
    """Imported late, since Triton comes only with torch's CUDA build."""
    return importlib.import_module("distfair.core.gpu_arrays")


def linear(inputs: Tensor, weight: Tensor) -> Tensor:
    """`inputs @ weight.mT`. On the CPU the weight may also be one for each user, [users, out, in]."""
    if inputs.is_cuda:
        return on_gpu().linear(inputs, weight)
    if not torch.backends.mkldnn.is_available():
        return inputs @ weight.mT
    if weight.ndim == 2:
        return _onednn_linear(inputs, weight)
    return torch.stack(list(map(_onednn_linear, inputs, weight)))


def _onednn_linear(inputs: Tensor, weight: Tensor) -> Tensor:
    """What torch.compile calls. On AMD processors it is twice as fast as `torch.matmul`."""
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, None, "none", [], "")


def largest(scores: Tensor, count: int) -> Tensor:
    """The `count` largest values of each row, in no order. NaN counts as the largest."""
    if scores.is_cuda:
        return scores.topk(count, sorted=False).values
    return torch.from_numpy(np.stack([np.partition(row, -count)[-count:].copy() for row in scores.numpy()]))


def descending(scores: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Sort the last axis, ties to the earlier. Returns the sorted scores, whose each is, and each one's rank."""
    flat = scores.flatten(0, -2)
    ranked, order, rank = torch.empty_like(flat), *flat.new_empty(2, *flat.shape, dtype=torch.int32)
    if flat.is_cuda and flat.shape[1] <= COUNTING_SORT_LIMIT:
        on_gpu().sort_by_counting(flat, ranked, order, rank)
    else:
        keys = torch.empty_like(flat, dtype=torch.int64)
        _pack(flat.view(torch.int32), keys)
        if keys.is_cuda:
            keys = keys.sort().values
        else:
            keys.numpy().sort()
        _unpack(keys, flat, ranked, order, rank)
    return ranked.view_as(scores), order.view_as(scores), rank.view_as(scores)


@kernel
def _pack(bits: Any, keys: Any) -> None:
    """Integers that ascend as the scores descend, each carrying its index. NumPy sorts them with vector code."""
    for row in rows(bits.shape[0]):
        for index in lanes(bits.shape[1]):
            magnitude = bits[row, index] & 0x7FFFFFFF
            keys[row, index] = (magnitude if bits[row, index] < 0 else -magnitude) * 2**32 + index


@kernel
def _unpack(keys: Any, scores: Any, ranked: Any, order: Any, rank: Any) -> None:
    for row in rows(keys.shape[0]):
        for place in lanes(keys.shape[1]):
            index = keys[row, place] & 0xFFFFFFFF
            ranked[row, place], order[row, place], rank[row, index] = scores[row, index], index, place


def dot(values: Tensor, weights: Tensor) -> Tensor:
    """`Σ values · weights` over candidates: [users, cells, candidates] and [users, candidates] give [users, cells]."""
    return _reduced(_dot, values, weights)


def distance(values: Tensor, target: Tensor) -> Tensor:
    """`Σ |values − target|` over candidates; shapes as for `dot`."""
    return _reduced(_distance, values, target)


def squares(values: Tensor) -> Tensor:
    """`Σ values²` over candidates."""
    flat = values.flatten(0, 1)
    return dot(flat[:, None], flat).view(values.shape[:2])


def _reduced(reduction: Any, values: Tensor, other: Tensor) -> Tensor:
    result = values.new_empty(values.shape[:2])
    reduction(values.contiguous(), other.to(values.dtype).contiguous(), result)
    return result


@helper
def split(task: int, width: int) -> tuple[int, int]:
    """`divmod` for counts, without the cost of Python's rules for negative numbers."""
    row = np.int64(np.uint64(task) // np.uint64(width))
    return row, task - row * width  # type: ignore[return-value]


@summing_kernel
def _dot(values: Any, weights: Any, result: Any) -> None:
    for task in tasks(result.size):
        user, cell = split(task, result.shape[1])
        total = np.float32(0)
        for candidate in range(values.shape[2]):
            total += values[user, cell, candidate] * weights[user, candidate]
        result[user, cell] = total


@summing_kernel
def _distance(values: Any, target: Any, result: Any) -> None:
    for task in tasks(result.size):
        user, cell = split(task, result.shape[1])
        total = np.float32(0)
        for candidate in range(values.shape[2]):
            total += abs(values[user, cell, candidate] - target[user, candidate])
        result[user, cell] = total
