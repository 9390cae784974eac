"""What a kernel can call. These are the CPU's forms; cuda.py has a GPU's."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
# Kernels allocate nothing, so they need no reference counts. The switch is private: use it only where it was checked.
NO_ALLOCATION = {"_nrt": False} if numba.__version__.startswith("0.68.") else {}

_compile: Any = partial(numba.njit, **OPTIONS, **NO_ALLOCATION)
helper: Callable[[Callable[..., Any]], Any] = _compile(forceinline=True, fastmath=False)
# May fuse a multiplication with an addition, which is quicker and rounds once.
fusing_helper: Callable[[Callable[..., Any]], Any] = _compile(forceinline=True, fastmath={"contract"})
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
