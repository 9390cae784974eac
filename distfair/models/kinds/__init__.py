"""Kinds of model that are trained here. Each module is one `Kind`, and is found by its name."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from distfair.data.training import TrainingData
from distfair.engine.sources import CandidateSource, Traits
from distfair.job.fields import Section
from distfair.models.sizes import DataSize

Arrays = dict[str, np.ndarray]


class Fit(NamedTuple):
    arrays: Arrays  # what is saved; floats are float32
    curve: tuple[dict[str, float], ...] = ()
    best_epoch: int | None = None
    holds_users: bool = False  # whether the arrays have a row for each user


class Kind(Protocol):
    Options: type[Section]  # its keys in a job's `model` section
    SMALLER: str  # the remedy when it does not fit in memory

    def traits(self, options: Any, size: DataSize) -> Traits:
        """Estimated, before training."""

    def train(self, data: TrainingData, options: Any, seed: int, device: str) -> Fit:
        """Learns from all of `data.interactions`."""

    def source(self, arrays: Arrays, items: int) -> CandidateSource:
        """Raises ValueError or KeyError if the arrays do not fit together."""


def require_shape(arrays: Arrays, name: str, *shape: int | None) -> np.ndarray:
    """The array, if it has that shape. None is any size."""
    found = arrays[name].shape
    if len(found) != len(shape) or any(want not in (None, have) for want, have in zip(shape, found, strict=True)):
        wanted = ", ".join("any" if size is None else str(size) for size in shape)
        raise ValueError(f"{name} has shape {list(found)}, where the items and other tensors need [{wanted}]")
    return arrays[name]
