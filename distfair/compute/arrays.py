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

from distfair.compute.kernels import helper, kernel, lanes, rows, summing_kernel, tasks

SCRATCH_BYTES, PINNED_BYTES = 2**28, 2**25
SHORT_ROW = 256

# Ray shares weights as read-only arrays, and nothing here writes to them.
warnings.filterwarnings("ignore", "The given NumPy array is not writable", module=__name__)


def tensor(array: np.ndarray, device: torch.device) -> Tensor:
    """Shares the array's memory on the CPU."""
    array = np.ascontiguousarray(array.view(np.int64) if array.dtype == np.uint64 else array)
    if device.type == "cuda" and array.nbytes <= PINNED_BYTES:  # So that the host need not wait for the GPU.
        return torch.from_numpy(array).pin_memory().to(device, non_blocking=True)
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
    return importlib.import_module("distfair.compute.gpu_arrays")


def linear(inputs: Tensor, weight: Tensor) -> Tensor:
    """`inputs @ weight.mT`. On the CPU the weight may also be one for each user, [users, out, in]."""
    if inputs.is_cuda:
        return on_gpu().linear(inputs, weight)
    # oneDNN is the quicker with AVX-512, and NumPy's OpenBLAS without.
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        flat = inputs.flatten(0, -2) if weight.ndim == 2 else inputs
        return torch.from_numpy(flat.numpy() @ weight.mT.numpy()).view(*inputs.shape[:-1], -1)
    return large_product(inputs, weight) if weight.ndim == 2 else torch.stack(list(map(large_product, inputs, weight)))


def large_product(inputs: Tensor, weight: Tensor) -> Tensor:
    """`inputs @ weight.T` on torch's threads. On AMD processors oneDNN is up to twice as fast as `torch.matmul`."""
    if inputs.is_cuda or not torch.backends.mkldnn.is_available():
        return inputs @ weight.T
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, None, "none", [], "")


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


@kernel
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
