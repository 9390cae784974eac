"""Matrix products. But for `large_product`, a result's bits depend only on its own row and column."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from distfair.compute.devices import on_gpu
from distfair.compute.kernels import cpu_kernel
from distfair.compute.vectors import LANES, PANEL, TILE_ROWS, multiply_tile

# torch has no public way to ask for oneDNN's product. The private one is used only where it was checked.
HAS_ONEDNN_PRODUCT = torch.__version__.startswith(("2.13.", "2.16.")) and torch.backends.mkldnn.is_available()
# So many rows stay in the cache while each panel passes over them.
BLOCK_ROWS = 20 * TILE_ROWS


def linear(inputs: Tensor, weight: Tensor) -> Tensor:
    """`inputs @ weight.T`"""
    if inputs.is_cuda:
        return on_gpu().linear(inputs, weight)
    flat, weight = inputs.flatten(0, -2).contiguous(), weight.contiguous()
    # Only the smaller side is copied into panels.
    if len(flat) < len(weight):
        product = multiply(weight, panels_of(flat), len(flat))[:, : len(flat)].T
    else:
        product = multiply(flat, panels_of(weight), len(weight))[:, : len(weight)]
    return product.contiguous().view(*inputs.shape[:-1], len(weight))


def large_product(inputs: Tensor, weight: Tensor) -> Tensor:
    """`inputs @ weight.T` on torch's threads. On AMD processors oneDNN is up to twice as fast as `torch.matmul`."""
    if inputs.is_cuda or not HAS_ONEDNN_PRODUCT:
        return inputs @ weight.T
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, None, "none", [], "")


def panels_of(matrix: Tensor, chosen: Tensor | None = None) -> Tensor:
    """A CPU matrix's rows, turned into the columns of panels: [panels, depth, PANEL].

    With `chosen`, int64 [groups, rows], each group gets panels of its own rows: [groups, panels, depth, PANEL].
    """
    rows = torch.arange(len(matrix))[None] if chosen is None else chosen
    panels = matrix.new_empty(len(rows), -(-rows.shape[1] // PANEL), matrix.shape[1], PANEL)
    _fill_panels(matrix, rows, panels)
    return panels[0] if chosen is None else panels


def multiply(matrix: Tensor, panels: Tensor, columns: int) -> Tensor:
    """By the first `columns` of some panels. The result has spare columns, up to a whole vector."""
    product = matrix.new_empty(len(matrix), -(-columns // LANES) * LANES)
    _multiply(matrix, panels, columns, product)
    return product


@cpu_kernel
def _fill_panels(matrix: Any, chosen: Any, panels: Any) -> None:
    for group in range(len(chosen)):
        rows = chosen[group]
        # Four rows at a time are read side by side. Spare columns repeat the last row.
        for first in range(0, -(-len(rows) // LANES) * LANES, 4):
            panel, at, last = panels[group, first // PANEL], np.uint64(first % PANEL), len(rows) - 1
            one, two = matrix[rows[min(first, last)]], matrix[rows[min(first + 1, last)]]
            three, four = matrix[rows[min(first + 2, last)]], matrix[rows[min(first + 3, last)]]
            for depth in range(len(panel)):
                line = panel[depth, at:]
                line[0], line[1], line[2], line[3] = one[depth], two[depth], three[depth], four[depth]


@cpu_kernel
def _multiply(matrix: Any, panels: Any, columns: int, product: Any) -> None:
    for block in range(0, len(matrix), BLOCK_ROWS):
        for panel in range(len(panels)):
            for first in range(block, min(block + BLOCK_ROWS, len(matrix)), TILE_ROWS):
                multiply_tile(matrix, first, panels[panel], columns - panel * PANEL, product[first:], panel * PANEL)
