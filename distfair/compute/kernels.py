"""Loops written once, and compiled by Numba for the CPU or for a GPU.

A kernel spreads its work with `tasks`, or with `rows` and then `lanes`. On the CPU they are plain ranges; on a GPU
(see cuda.py) they stride over threads, warps and a warp's lanes.
"""

import os
import tempfile
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numba
import torch
from numba.extending import intrinsic

# Kernels allocate nothing, so they need no reference counts.
_compile: Any = partial(numba.njit, nogil=True, error_model="numpy", _nrt=False)
helper: Callable[[Callable[..., Any]], Any] = _compile(forceinline=True, fastmath=False)
# May fuse a multiplication with an addition, which is quicker and rounds once.
fusing_helper: Callable[[Callable[..., Any]], Any] = _compile(forceinline=True, fastmath={"contract"})


class Kernel:
    """Call it with contiguous tensors, tuples of them, and numbers. It runs where its first argument lies."""

    def __init__(self, function: Callable[..., None], fastmath: set[str] | bool = False) -> None:
        self.function, self.fastmath = function, fastmath

    @cached_property
    def on_cpu(self) -> Callable[..., None]:
        try:
            return _compile(self.function, cache=True, fastmath=self.fastmath)
        except RuntimeError:  # Neither the package's folder nor the home folder can be written.
            numba.config.CACHE_DIR = _private_folder()
            return _compile(self.function, cache=True, fastmath=self.fastmath)

    def __call__(self, *arguments: Any) -> None:
        if arguments[0].is_cuda:
            from distfair.compute import cuda

            cuda.launch(self.function, arguments)
        else:
            self.on_cpu(*map(_as_array, arguments))


kernel = Kernel
# Lets the compiler regroup a sum to vectorise it. The result still depends on the operands alone.
summing_kernel = partial(Kernel, fastmath={"reassoc", "contract"})


def _as_array(argument: Any) -> Any:
    if isinstance(argument, tuple):
        return tuple(map(_as_array, argument))
    return argument.numpy() if isinstance(argument, torch.Tensor) else argument


def _private_folder() -> str:
    folder = Path(tempfile.gettempdir()) / f"distfair-kernels-{os.getuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    # The cache is executed, so never read one that another user could have planted.
    status = folder.lstat()
    return str(folder) if status.st_uid == os.getuid() and not status.st_mode & 0o077 else tempfile.mkdtemp()


@helper
def tasks(count: int) -> range:
    return range(count)


@helper
def rows(count: int) -> range:
    return range(count)


@helper
def lanes(count: int) -> range:
    return range(count)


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
