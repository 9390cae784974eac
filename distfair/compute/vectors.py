"""Steps for the CPU's vector registers that Numba does not find by itself, in LLVM's portable vector types.

They take contiguous float32 arrays, and check no bounds.
"""

from typing import Any

import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# A tile's sums must fit the registers: 32 of them with AVX-512 or on Arm, and 16 with AVX2.
LANES, TILE_VECTORS = {"AVX512": (16, 4), "AVX2": (8, 2)}.get(torch.backends.cpu.get_cpu_capability(), (4, 4))
TILE_ROWS, PANEL = 6, LANES * TILE_VECTORS
_ROW, _MATRIX = (types.Array(types.float32, axes, "C") for axes in (1, 2))


@intrinsic
def multiply_tile(_: Any, matrix: Any, first: Any, panel: Any, columns: Any, out: Any, at: Any) -> Any:
    """`out[:TILE_ROWS, at : at + columns] = matrix[first : first + TILE_ROWS] @ panel[:, :columns]`

    `panel` is [depth, PANEL], and `columns` is rounded up to whole vectors. Rows past the matrix's end are left out.
    Each sum adds its terms in order, so its bits depend on nothing but its own row and column.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        matrix, first, panel, columns, out, at = _opened(context, builder, signature, arguments)
        (height, depth), (_, stride) = (cgutils.unpack_tuple(builder, each.shape) for each in (matrix, out))
        last = builder.sub(builder.sub(height, first), _index(1))
        rows = [_least(builder, _index(row), last) for row in range(TILE_ROWS)]
        inputs = [builder.gep(matrix.data, [builder.mul(builder.add(first, row), depth)]) for row in rows]
        outputs = [builder.gep(out.data, [builder.add(builder.mul(row, stride), at)]) for row in rows]
        needed = builder.udiv(builder.add(columns, _index(LANES - 1)), _index(LANES))
        for vectors in range(1, TILE_VECTORS + 1):
            with builder.if_then(
                builder.icmp_signed(">=" if vectors == TILE_VECTORS else "==", needed, _index(vectors))
            ):
                _tile(builder, inputs, panel.data, depth, outputs, vectors)

    return types.void(_MATRIX, types.int64, _MATRIX, types.int64, _MATRIX, types.int64), generate


def _tile(builder: Any, inputs: list[Any], panel: Any, depth: Any, outputs: list[Any], vectors: int) -> None:
    zero = ir.Constant(ir.VectorType(ir.FloatType(), LANES), None)
    sums = [[cgutils.alloca_once_value(builder, zero) for _ in range(vectors)] for _ in inputs]
    multiply_add = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(zero.type, [zero.type] * 3), f"llvm.fmuladd.v{LANES}f32"
    )
    with cgutils.for_range(builder, depth) as loop:
        line = builder.gep(panel, [builder.mul(loop.index, _index(PANEL))])
        columns = [_load(builder, line, LANES, LANES * vector) for vector in range(vectors)]
        for row, row_sums in zip(inputs, sums, strict=True):
            value = _repeated(builder, builder.load(builder.gep(row, [loop.index])), LANES)
            for column, total in zip(columns, row_sums, strict=True):
                builder.store(builder.call(multiply_add, [value, column, builder.load(total)]), total)
    for row, row_sums in zip(outputs, sums, strict=True):
        for vector, total in enumerate(row_sums):
            _store(builder, builder.load(total), row, LANES * vector)


@intrinsic
def passing(_: Any, values: Any, bias: Any, limits: Any) -> Any:
    """A bit for each of PANEL places where `value + bias` is above its limit, or is NaN."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, bias, limits = _opened(context, builder, signature, arguments)
        sums = builder.fadd(_load(builder, values.data, PANEL), _repeated(builder, bias, PANEL))
        return _as_bits(builder, builder.fcmp_unordered(">", sums, _load(builder, limits.data, PANEL)))

    return types.int64(_ROW, types.float32, _ROW), generate


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, arguments: builder.cttz(arguments[0], cgutils.false_bit)


def _opened(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    return [
        context.make_array(kind)(context, builder, value) if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _index(number: int) -> Any:
    return ir.IntType(64)(number)


def _least(builder: Any, one: Any, other: Any) -> Any:
    return builder.select(builder.icmp_signed("<", one, other), one, other)


def _load(builder: Any, pointer: Any, lanes: int, offset: int = 0) -> Any:
    kind = ir.VectorType(pointer.type.pointee, lanes)
    return builder.load(builder.bitcast(builder.gep(pointer, [_index(offset)]), kind.as_pointer()), align=4)


def _store(builder: Any, vector: Any, pointer: Any, offset: int = 0) -> None:
    builder.store(vector, builder.bitcast(builder.gep(pointer, [_index(offset)]), vector.type.as_pointer()), align=4)


def _repeated(builder: Any, value: Any, lanes: int) -> Any:
    vector = builder.insert_element(ir.Constant(ir.VectorType(value.type, lanes), None), value, _index(0))
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), lanes), None))


def _as_bits(builder: Any, flags: Any) -> Any:
    bits = builder.bitcast(flags, ir.IntType(flags.type.count))
    return builder.zext(bits, ir.IntType(64))
