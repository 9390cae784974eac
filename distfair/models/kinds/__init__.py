"""Kinds of model, one to a module.

`train(training, options, seed, device)` returns a `Fit`. `scorer(arrays, items)` makes of its arrays something that
can score any history, and raises ValueError or KeyError if they do not fit together.
"""

import importlib
from types import ModuleType
from typing import NamedTuple

import numpy as np

Arrays = dict[str, np.ndarray]


class Fit(NamedTuple):
    arrays: Arrays
    curve: tuple[dict[str, float], ...] = ()
    best_epoch: int | None = None


def module_of(kind: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{kind.replace('-', '_')}")


def require_shape(arrays: Arrays, name: str, *shape: int | None) -> np.ndarray:
    """The array, if it has that shape. None is any size."""
    found = arrays[name].shape
    if len(found) != len(shape) or any(want not in (None, have) for want, have in zip(shape, found, strict=True)):
        wanted = ", ".join("any" if size is None else str(size) for size in shape)
        raise ValueError(f"{name} has shape {list(found)}, where the items and other tensors need [{wanted}]")
    return arrays[name]
