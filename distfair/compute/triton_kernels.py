"""Matrix products and short sorts on a GPU, in Triton. A row's bits never depend on the rows around it.

A product splits each float32 in two and multiplies the halves on tensor cores. That is quicker than cuBLAS's float32
product, and nearer to the exact one.
"""

import triton
import triton.language as tl
from torch import Tensor

TILE_ROWS, TILE_COLUMNS, TILE_DEPTH = 64, 128, 32


def linear(inputs: Tensor, weight: Tensor) -> Tensor:
    flat = inputs.reshape(1, -1, inputs.shape[-1])
    return _launch(flat, weight, len(weight), None, None, None, 0.0).view(*inputs.shape[:-1], -1)


def decode(
    inputs: Tensor, weight: Tensor, items: Tensor, bias: Tensor, centre: Tensor | None = None, scale: float = 0.0
) -> Tensor:
    """`inputs @ weight[items].mT + bias` for each user. With a centre, `tanh(centre + scale · inputs)` goes in."""
    return _launch(inputs, weight, items.shape[1], items, bias, centre, scale)


def _launch(inputs: Tensor, weight: Tensor, outputs: int, *decoding: Tensor | float | None) -> Tensor:
    users, rows, width = inputs.shape
    result, tile = inputs.new_empty(users, rows, outputs), (TILE_ROWS, TILE_COLUMNS, TILE_DEPTH)
    tiles = users * triton.cdiv(rows, TILE_ROWS) * triton.cdiv(outputs, TILE_COLUMNS)
    _multiply[(tiles,)](inputs.contiguous(), weight, *decoding, result, rows, outputs, width, *tile)
    return result


@triton.jit(do_not_specialize=["rows"])
def _multiply(
    inputs: tl.tensor,
    weight: tl.tensor,
    items: tl.tensor,
    bias: tl.tensor,
    centre: tl.tensor,
    scale: tl.float32,
    result: tl.tensor,
    rows: tl.int32,
    outputs: tl.constexpr,
    width: tl.constexpr,
    tile_rows: tl.constexpr,
    tile_columns: tl.constexpr,
    tile_depth: tl.constexpr,
) -> None:
    down, across, tile = tl.cdiv(rows, tile_rows), tl.cdiv(outputs, tile_columns), tl.program_id(0)
    user = (tile // (down * across)).to(tl.int64)
    row = tile // across % down * tile_rows + tl.arange(0, tile_rows)
    column = tile % across * tile_columns + tl.arange(0, tile_columns)
    # A tile that overhangs the edge reads the last row or column again, and stores nothing there.
    place = user * outputs + tl.minimum(column, outputs - 1)
    chosen = place if items is None else tl.load(items + place)
    left = inputs + (user * rows + tl.minimum(row, rows - 1))[:, None] * width
    right = weight + chosen[None, :] * width

    total = tl.zeros((tile_rows, tile_columns), tl.float32)
    for first in range(0, width, tile_depth):
        unit = first + tl.arange(0, tile_depth)
        x = tl.load(left + unit[None, :], unit[None, :] < width, 0.0)
        if centre is not None:
            x = tl.load(centre + user * width + unit, unit < width, 0.0)[None, :] + scale * x
            x = 1 - 2 / (tl.exp(2 * x) + 1)  # tanh
        total = tl.dot(x, tl.load(right + unit[:, None], unit[:, None] < width, 0.0), total, input_precision="tf32x3")
    if bias is not None:
        total += tl.load(bias + place)[None, :]
    inside = (row < rows)[:, None] & (column < outputs)[None, :]
    tl.store(result + (user * rows + row)[:, None] * outputs + column[None, :], total, inside)


def sort_by_counting(scores: Tensor, ranked: Tensor, order: Tensor, rank: Tensor) -> None:
    rows, width = scores.shape
    _count_better[(rows,)](scores, ranked, order, rank, width, triton.next_power_of_2(width), num_warps=1)


@triton.jit
def _count_better(
    scores: tl.tensor, ranked: tl.tensor, order: tl.tensor, rank: tl.tensor, width: tl.constexpr, padded: tl.constexpr
) -> None:
    start, index = tl.program_id(0).to(tl.int64) * width, tl.arange(0, padded)
    real = index < width
    score, better = tl.load(scores + start + index, real, float("inf")), tl.zeros((padded,), tl.float32)
    for other in tl.range(width, loop_unroll_factor=4):
        better += tl.where(tl.load(scores + start + other) > score, 1.0, 0.0)
    place = better.to(tl.int32)
    if tl.sum(place) != width * (width - 1) // 2:  # Only ties make the places add up to less.
        for other in range(width):
            place += (tl.load(scores + start + other) == score) & (other < index)
    tl.store(rank + start + index, place, real)
    tl.store(ranked + start + place, score, real)
    tl.store(order + start + place, index, real)
