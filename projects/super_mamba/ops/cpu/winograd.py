"""The transforms of Winograd's F(4x4, 3x3), a 3x3 convolution with a quarter of the products. Lavin and Gray, 2016.

Each 6x6 patch of the input is transformed, multiplied with transformed weights at its 36 places, and transformed
back into 4x4 outputs. The transforms magnify rounding errors, so this is for float32 only.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .simd import target_has

OUT_SIDE = 4
IN_SIDE = 6
PLACES = IN_SIDE**2
WEIGHT_TRANSFORM = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_INPUT_TRANSFORM = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_OUTPUT_TRANSFORM = np.array([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])

_LONG = ir.IntType(64)
# One register, so that a row of a patch and its sums fit beside each other.
_REGISTER = ir.VectorType(ir.FloatType(), 16 if target_has("avx512f") else 8)


def _weighted_sum(builder: Any, factors: np.ndarray, values: list) -> Any:
    """Start from a term whose factor is 1, if there is one, since it needs no product."""
    result = None
    for index in sorted(np.flatnonzero(factors), key=lambda index: factors[index] != 1):
        term = builder.fmul(values[index], _REGISTER([float(factors[index])] * _REGISTER.count), flags=["contract"])
        result = term if result is None else builder.fadd(result, term, flags=["contract"])
    return result


def _patch_transform(matrix: np.ndarray, adds: bool = False) -> Any:
    """Make a function that writes `matrix @ patch @ matrix.T`, or `adds` it to what is there."""
    out_side, in_side = matrix.shape

    @intrinsic
    def transform(_: Any, sources: Any, source_offset: Any, targets: Any, target_offset: Any, channels: Any) -> Any:
        """`sources` and `targets` point at tables with the address of each pixel, to which the offsets are added."""

        def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
            sources, source_offset, targets, target_offset, channels = args
            step = _LONG(4 * _REGISTER.count)
            with cgutils.for_range_slice(builder, _LONG(0), builder.mul(channels, _LONG(4)), step) as (channel, _):

                def pointer(table: Any, offset: Any, index: int) -> Any:
                    address = builder.load(builder.gep(builder.inttoptr(table, _LONG.as_pointer()), [_LONG(index)]))
                    return builder.inttoptr(builder.add(address, builder.add(offset, channel)), _REGISTER.as_pointer())

                rows = []
                for first in range(0, in_side**2, in_side):
                    row = [builder.load(pointer(sources, source_offset, first + i), align=4) for i in range(in_side)]
                    rows.append([_weighted_sum(builder, factors, row) for factors in matrix])
                for across, down in np.ndindex(out_side, out_side):
                    value = _weighted_sum(builder, matrix[down], [row[across] for row in rows])
                    target = pointer(targets, target_offset, down * out_side + across)
                    if adds:
                        value = builder.fadd(value, builder.load(target, align=4))
                    builder.store(value, target, align=4)

        return types.void(*[types.int64] * 5), lower

    return transform


transform_input = _patch_transform(_INPUT_TRANSFORM)
transform_output = _patch_transform(_OUTPUT_TRANSFORM)
# Gradients go back through the transposes. Patches of the input overlap, so theirs add up.
transform_output_gradient = _patch_transform(_OUTPUT_TRANSFORM.T)
add_input_gradient = _patch_transform(_INPUT_TRANSFORM.T, adds=True)
