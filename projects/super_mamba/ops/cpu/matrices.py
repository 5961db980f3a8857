"""A float32 matrix product for one thread, on operands that are in its caches."""

from math import lcm
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .simd import LANES, call_llvm, routine, target_has

ROW_MULTIPLE = 4
_TILE_ROWS = 8 if target_has("avx512f") else 6  # whose sums stay in registers
_WHOLE_TILES = lcm(_TILE_ROWS, ROW_MULTIPLE)
_LONG = ir.IntType(64)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)


class Matrix(NamedTuple):
    """Steps are in bytes. A left factor's columns are single values, and other matrices' are vectors of `LANES`."""

    address: int
    row_step: int
    column_step: int


def _tile_product(rows: int) -> Any:
    @intrinsic
    def product(_: Any, left: Any, right: Any, out: Any, depth: Any, adds: Any) -> Any:
        """Multiply `rows` rows of `left` with one vector of columns of `right`."""

        def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
            left, right, out = (cgutils.unpack_tuple(builder, x) for x in args[:3])
            depth, adds = args[3:]

            def at(matrix: Any, row: Any, column: Any, kind: Any) -> Any:
                start = builder.inttoptr(matrix[0], cgutils.voidptr_t)
                offset = builder.add(builder.mul(row, matrix[1]), builder.mul(column, matrix[2]))
                return builder.bitcast(builder.gep(start, [offset]), kind.as_pointer())

            targets = [at(out, _LONG(row), _LONG(0), _FLOATS) for row in range(rows)]
            sums = [cgutils.alloca_once_value(builder, _FLOATS(None)) for _ in range(rows)]
            with cgutils.for_range(builder, depth) as inner:
                vector = builder.load(at(right, inner.index, _LONG(0), _FLOATS), align=4)
                for row, total in enumerate(sums):
                    value = builder.load(at(left, _LONG(row), inner.index, ir.FloatType()))
                    value = builder.insert_element(_FLOATS(ir.Undefined), value, ir.IntType(32)(0))
                    value = builder.shuffle_vector(value, value, ir.VectorType(ir.IntType(32), LANES)(None))
                    summed = call_llvm(builder, "llvm.fmuladd.v16f32", _FLOATS, value, vector, builder.load(total))
                    builder.store(summed, total)
            with builder.if_then(adds):
                for total, target in zip(sums, targets, strict=True):
                    builder.store(builder.fadd(builder.load(total), builder.load(target, align=4)), total)
            for total, target in zip(sums, targets, strict=True):
                builder.store(builder.load(total), target, align=4)

        return types.void(left, right, out, types.int64, types.boolean), lower

    return product


_large_tile = _tile_product(_TILE_ROWS)
_small_tile = _tile_product(ROW_MULTIPLE)


@routine
def multiply(left: Matrix, right: Matrix, out: Matrix, rows: int, depth: int, columns: int, adds: bool) -> None:
    """Write `left @ right` to `out`, or add it. `rows` is rounded up to `ROW_MULTIPLE`, so both need room for that."""
    in_large_tiles = rows // _WHOLE_TILES * _WHOLE_TILES
    for vector in range(columns // LANES):
        strip = Matrix(right.address + vector * right.column_step, right.row_step, 0)
        row = 0
        while row < rows:
            band = Matrix(left.address + row * left.row_step, left.row_step, left.column_step)
            tile = Matrix(out.address + row * out.row_step + vector * out.column_step, out.row_step, 0)
            if row < in_large_tiles:
                _large_tile(band, strip, tile, depth, adds)
                row += _TILE_ROWS
            else:
                _small_tile(band, strip, tile, depth, adds)
                row += ROW_MULTIPLE
