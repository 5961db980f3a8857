"""A float32 matrix product for one thread, on operands that are in its caches."""

from math import lcm
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .simd import LANES, call_llvm, helper, routine, target_has

ROW_MULTIPLE = 4
# The rows, and the vectors of columns, whose sums stay in registers.
_TILE_ROWS, _TILE_VECTORS = (8, 2) if target_has("avx512f") else (6, 1)
_WHOLE_TILES = lcm(_TILE_ROWS, ROW_MULTIPLE)
_LONG = ir.IntType(64)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class Matrix(NamedTuple):
    """Steps are in bytes. A left factor's columns are single values, and other matrices' are vectors of `LANES`."""

    address: int
    row_step: int
    column_step: int


@helper
def _from(matrix: Matrix, row: int, column: int) -> Matrix:
    """Give the part of a matrix that starts at this row and column."""
    address = matrix.address + row * matrix.row_step + column * matrix.column_step
    return Matrix(address, matrix.row_step, matrix.column_step)


def _opaque(builder: Any, number: Any) -> Any:
    """Hide where a number comes from, so that each row keeps one register and all share one offset.

    LLVM would reach each row from the one before, in a slow chain of sums, or unroll until the addresses spill.
    """
    return builder.asm(ir.FunctionType(_LONG, [_LONG]), "", "=r,0", [number], False)


def _tile_product(rows: int, vectors: int) -> Any:
    @intrinsic
    def product(_: Any, left: Any, right: Any, out: Any, depth: Any, adds: Any) -> Any:
        """Multiply `rows` rows of `left` with `vectors` vectors of columns of `right`."""

        def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
            left, right, out = (Matrix(*cgutils.unpack_tuple(builder, x)) for x in args[:3])
            depth, adds = args[3:]

            def moved(address: Any, step: Any, count: Any) -> Any:
                return builder.add(address, builder.mul(step, _LONG(count) if isinstance(count, int) else count))

            def load(address: Any, kind: Any) -> Any:
                return builder.load(builder.inttoptr(address, kind.as_pointer()), align=4)

            row_starts = [_opaque(builder, moved(left.address, left.row_step, row)) for row in range(rows)]
            vector_starts = [moved(right.address, right.column_step, vector) for vector in range(vectors)]
            sums = {place: cgutils.alloca_once_value(builder, _FLOATS(None)) for place in np.ndindex(rows, vectors)}
            with cgutils.for_range(builder, depth) as inner:
                factors = [load(moved(start, right.row_step, inner.index), _FLOATS) for start in vector_starts]
                offset = _opaque(builder, builder.mul(left.column_step, inner.index))
                for row, start in enumerate(row_starts):
                    value = load(builder.add(start, offset), ir.FloatType())
                    value = builder.insert_element(_FLOATS(ir.Undefined), value, ir.IntType(32)(0))
                    value = builder.shuffle_vector(value, value, ir.VectorType(ir.IntType(32), LANES)(None))
                    for vector, factor in enumerate(factors):
                        total = sums[row, vector]
                        summed = call_llvm(builder, "llvm.fmuladd.v16f32", _FLOATS, value, factor, builder.load(total))
                        builder.store(summed, total)
            targets = [moved(moved(out.address, out.row_step, row), out.column_step, vector) for row, vector in sums]
            with builder.if_then(adds):
                for total, target in zip(sums.values(), targets, strict=True):
                    builder.store(builder.fadd(builder.load(total), load(target, _FLOATS)), total)
            for total, target in zip(sums.values(), targets, strict=True):
                builder.store(builder.load(total), builder.inttoptr(target, _FLOATS.as_pointer()), align=4)

        return types.void(left, right, out, types.int64, types.boolean), lower

    return product


def _strip_product(vectors: int) -> Any:
    large_tile = _tile_product(_TILE_ROWS, vectors)
    small_tile = _tile_product(ROW_MULTIPLE, vectors)

    def product(left: Matrix, right: Matrix, out: Matrix, rows: int, depth: int, adds: bool) -> None:
        """Multiply all of `left` with the first `vectors` vectors of columns of `right`."""
        in_large_tiles = rows // _WHOLE_TILES * _WHOLE_TILES
        for row in range(0, in_large_tiles, _TILE_ROWS):
            large_tile(_from(left, row, 0), right, _from(out, row, 0), depth, adds)
        for row in range(in_large_tiles, rows, ROW_MULTIPLE):
            small_tile(_from(left, row, 0), right, _from(out, row, 0), depth, adds)

    return routine(product)


_wide_strip = _strip_product(_TILE_VECTORS)
_narrow_strip = _strip_product(1)


@routine
def multiply(left: Matrix, right: Matrix, out: Matrix, rows: int, depth: int, columns: int, adds: bool) -> None:
    """Write `left @ right` to `out`, or add it. `rows` is rounded up to `ROW_MULTIPLE`, so both need room for that."""
    vectors = columns // LANES
    in_wide_strips = vectors // _TILE_VECTORS * _TILE_VECTORS
    for vector in range(0, in_wide_strips, _TILE_VECTORS):
        _wide_strip(left, _from(right, 0, vector), _from(out, 0, vector), rows, depth, adds)
    for vector in range(in_wide_strips, vectors):
        _narrow_strip(left, _from(right, 0, vector), _from(out, 0, vector), rows, depth, adds)
