"""Loops written once, and compiled by Numba for the CPU or for a GPU.

A kernel spreads its work with `tasks`, or with `rows` and then `lanes`. On the CPU they are plain ranges; on a GPU
(see cuda.py) they stride over threads, warps and a warp's lanes.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numba

from distfair.compute.caching import named_by_sources, with_cache
from distfair.compute.helpers import (
    NO_ALLOCATION,
    OPTIONS,
    add,
    bit_count,
    fusing_helper,
    helper,
    lanes,
    rows,
    split,
    tasks,
)

# All that a loop needs comes from here.
__all__ = ["REGROUPING", "Kernel", "add", "bit_count", "cpu_kernel", "cpu_loop", "fusing_helper", "helper"]
__all__ += ["kernel", "lanes", "rows", "split", "summing_kernel", "tasks"]


class Kernel:
    """Call it with contiguous tensors, tuples of them, and numbers. It runs where its first argument lies."""

    def __init__(
        self, function: Any, fastmath: set[str] | bool = False, for_gpu: bool = True, allocates: bool = False
    ) -> None:
        self.function, self.for_gpu = function, for_gpu
        self.options = (OPTIONS if allocates else OPTIONS | NO_ALLOCATION) | {"fastmath": fastmath}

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


def _as_array(argument: Any) -> Any:
    if isinstance(argument, tuple):
        return tuple(map(_as_array, argument))
    return argument.numpy() if hasattr(argument, "numpy") else argument
