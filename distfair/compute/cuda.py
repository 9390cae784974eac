"""Compile the kernels' own source for a GPU, and launch it on torch's tensors and stream."""

import threading
from collections.abc import Callable
from functools import cache, lru_cache, partial
from types import FunctionType
from typing import Any

import numpy as np
import torch
from numba import cuda
from numba.extending import is_jitted

from distfair.compute import helpers
from distfair.compute.caching import named_by_sources, with_cache

WARP, BLOCK, BLOCKS_PER_MULTIPROCESSOR = 32, 128, 64
DTYPES = {
    torch.float32: "<f4",
    torch.float64: "<f8",
    torch.int32: "<i4",
    torch.uint32: "<u4",
    torch.int64: "<i8",
    torch.int8: "|i1",
    torch.uint8: "|u1",
    torch.bool: "|b1",
}
_launching = threading.Lock()

# numba-cuda 0.30 looks up this alias, which NumPy 2.5 removed.
vars(np).setdefault("row_stack", np.vstack)


def _tasks(count: int) -> range:
    return range(cuda.grid(1), count, cuda.gridsize(1))


def _rows(count: int) -> range:
    return range(cuda.grid(1) // WARP, count, cuda.gridsize(1) // WARP)


def _lanes(count: int) -> range:
    return range(cuda.threadIdx.x % WARP, count, WARP)


def _add(array: Any, index: Any, amount: Any) -> None:
    cuda.atomic.add(array, index, amount)


def _bit_count(bits: int) -> int:
    return cuda.popc(bits)


_GPU_FORMS: dict[Any, Any] = {
    helpers.tasks: _tasks,
    helpers.rows: _rows,
    helpers.lanes: _lanes,
    helpers.add: _add,
    helpers.bit_count: _bit_count,
}


@cache
def _device_function(helper: Any) -> Any:
    return cuda.jit(_GPU_FORMS.get(helper) or for_gpu(helper.py_func), device=True, forceinline=True)


def for_gpu(function: Any) -> FunctionType:
    """The same code, with each helper that it calls replaced by its GPU form."""
    scope = dict(function.__globals__)
    for name in function.__code__.co_names:
        if is_jitted(scope.get(name)):
            scope[name] = _device_function(scope[name])
    return named_by_sources(function, scope, list(_GPU_FORMS.values()))


@cache
def _compiled(function: Callable[..., None]) -> Any:
    return with_cache(partial(cuda.jit, for_gpu(function)))


@cache
def _launcher(function: Callable[..., None], stream: int) -> Any:
    blocks = BLOCKS_PER_MULTIPROCESSOR * torch.cuda.get_device_properties().multi_processor_count
    return _compiled(function)[blocks, BLOCK, cuda.external_stream(stream)]


@lru_cache(4096)
def _view(address: int, shape: torch.Size, dtype: torch.dtype) -> Any:
    """Slow to make, and torch hands out the same addresses batch after batch."""
    interface = {"shape": tuple(shape), "typestr": DTYPES[dtype], "data": (address, False), "version": 2}
    return cuda.from_cuda_array_interface(interface, sync=False)


def _as_array(argument: Any) -> Any:
    if isinstance(argument, tuple):
        return tuple(map(_as_array, argument))
    if not isinstance(argument, torch.Tensor):
        return argument
    assert argument.is_contiguous()
    return _view(argument.data_ptr(), argument.shape, argument.dtype)


def launch(function: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    with _launching:
        _launcher(function, torch.cuda.current_stream().cuda_stream)(*map(_as_array, arguments))
