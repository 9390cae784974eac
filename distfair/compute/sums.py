"""Sums over candidates. Each gives a user the same bits in any batch, which torch's own sums do not promise."""

from typing import Any

import numpy as np
from torch import Tensor

from distfair.compute.kernels import split, summing_kernel, tasks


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
