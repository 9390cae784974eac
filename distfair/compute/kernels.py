"""Loops written once, and compiled by Numba for the CPU or for a GPU.

A kernel spreads its work with `tasks`, or with `rows` and then `lanes`. On the CPU they are plain ranges; on a GPU
(see cuda.py) they stride over threads, warps and a warp's lanes.
"""

import os
import tempfile
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from distfair.compute.fingerprint import fingerprint

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
# Kernels allocate nothing, so they need no reference counts. The switch is private: use it only where it was checked.
_NO_ALLOCATION = {"_nrt": False} if numba.__version__.startswith("0.68.") else {}

_compile: Any = partial(numba.njit, **_OPTIONS, **_NO_ALLOCATION)
helper: Callable[[Callable[..., Any]], Any] = _compile(forceinline=True, fastmath=False)
# May fuse a multiplication with an addition, which is quicker and rounds once.
fusing_helper: Callable[[Callable[..., Any]], Any] = _compile(forceinline=True, fastmath={"contract"})


class Kernel:
    """Call it with contiguous tensors, tuples of them, and numbers. It runs where its first argument lies."""

    def __init__(
        self, function: Any, fastmath: set[str] | bool = False, for_gpu: bool = True, allocates: bool = False
    ) -> None:
        self.function, self.for_gpu = function, for_gpu
        self.options = (_OPTIONS if allocates else _OPTIONS | _NO_ALLOCATION) | {"fastmath": fastmath}

    @cached_property
    def on_cpu(self) -> Callable[..., Any]:
        function = named_by_sources(self.function, self.function.__globals__, self.options)
        return with_cache(partial(numba.njit, function, **self.options))

    def __call__(self, *arguments: Any) -> Any:
        if self.for_gpu and arguments[0].is_cuda:
            from distfair.compute import cuda

            return cuda.launch(self.function, arguments)
        return self.on_cpu(*map(_as_array, arguments))


# Lets the compiler regroup a sum to vectorise it. The result still depends on the operands alone.
REGROUPING = {"reassoc", "contract"}

kernel = Kernel
summing_kernel = partial(Kernel, fastmath=REGROUPING)
# For a loop that never runs on a GPU. It also takes NumPy arrays.
cpu_kernel = partial(Kernel, for_gpu=False)
# The same, but it may make arrays and return them.
cpu_loop = partial(Kernel, for_gpu=False, allocates=True)


def named_by_sources(function: Any, scope: dict[str, Any], *settings: Any) -> FunctionType:
    """A copy that sees `scope` as its globals, under a name that changes with anything that it is compiled from.

    Numba's cache has a file for each name, and by itself notices only changes to the function's own file.
    """
    copy = FunctionType(function.__code__, scope, function.__name__, function.__defaults__, function.__closure__)
    copy.__qualname__ = f"{function.__name__}_{fingerprint(function, *settings)}"
    return copy


def with_cache(compile: Callable[..., Any]) -> Any:
    try:
        return compile(cache=True)
    except RuntimeError:  # Neither the package's folder nor the home folder can be written.
        numba.config.CACHE_DIR = _private_folder()
        return compile(cache=True)


def _as_array(argument: Any) -> Any:
    if isinstance(argument, tuple):
        return tuple(map(_as_array, argument))
    return argument.numpy() if hasattr(argument, "numpy") else argument


def _private_folder() -> str:
    folder = Path(tempfile.gettempdir()) / f"distfair-kernels-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    # The cache is executed, so never read one that another user could have planted.
    status = folder.lstat()
    return str(folder) if status.st_uid == os.getuid() and not status.st_mode & 0o077 else tempfile.mkdtemp()


# Inlined before LLVM sees them. Otherwise it cannot tell that their indices are not negative, and gathers every load.
_spreading = _compile(inline="always")


@_spreading
def tasks(count: int) -> range:
    return range(count)


@_spreading
def rows(count: int) -> range:
    return range(count)


@_spreading
def lanes(count: int) -> range:
    return range(count)


@helper
def split(task: int, width: int) -> tuple[int, int]:
    """`divmod` for counts, without the cost of Python's rules for negative numbers."""
    row = np.int64(np.uint64(task) // np.uint64(width))
    return row, task - row * width  # type: ignore[return-value]


@helper
def add(array: Any, index: Any, amount: Any) -> None:
    """`array[index] += amount` where tasks may collide. Their order is free, so add only amounts that sum exactly."""
    array[index] += amount


@intrinsic
def _population_count(_: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@helper
def bit_count(bits: int) -> int:
    return _population_count(bits)
