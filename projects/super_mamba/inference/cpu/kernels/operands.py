"""What all kernels share: reading and writing their operands, activations, and each thread's scratch memory."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array
from numpy import ndarray

from ....ops.cpu.simd import Vector, helper, load_first, sigmoid, store_first, where_less
from .. import instructions as codes

# Each thread's scratch memory starts with zeros, which a convolution reads for padding.
ZEROS_BYTES = 2**15
SCRATCH_BYTES = 2**21
WORK_FLOATS = (SCRATCH_BYTES - ZEROS_BYTES) // 4

Settings = Any  # a record of instructions.SETTINGS


class Place(NamedTuple):
    address: int
    pitch: int
    row_pitch: int
    step: int
    wide: int


@intrinsic
def array_at(_: Any, address: Any, shape: Any, kind: Any) -> Any:
    """Numba's `carray`, for code without reference counting."""
    array_type = types.Array(kind.dtype, len(shape), "C")

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(array_type)(context, builder)
        sizes = cgutils.unpack_tuple(builder, args[1])
        strides = [context.get_constant(types.intp, kind.dtype.bitwidth // 8)]
        for size in sizes[:0:-1]:
            strides.insert(0, builder.mul(strides[0], size))
        populate_array(array, builder.inttoptr(args[0], array.data.type), sizes, strides, strides[-1], None)
        return array._getvalue()

    return array_type(types.int64, types.UniTuple(types.int64, len(shape)), kind), lower


@intrinsic
def size_of(_: Any, kind: Any) -> Any:
    """The bytes of one value of a NumPy type, as a constant."""
    return types.int64(kind), lambda context, *_: context.get_constant(types.int64, kind.dtype.bitwidth // 8)


@helper
def place_of(operands: ndarray, role: int) -> Place:
    return Place(operands[role, 0], operands[role, 1], operands[role, 2], operands[role, 3], operands[role, 4])


@helper
def read(place: Place, index: int, count: int) -> Vector:
    if place.wide:
        return load_first(place.address + 4 * index, np.float32, count)
    return load_first(place.address + 2 * index, np.uint16, count)


@helper
def write(place: Place, index: int, count: int, value: Vector) -> None:
    if place.wide:
        store_first(place.address + 4 * index, np.float32, count, value)
    else:
        store_first(place.address + 2 * index, np.uint16, count, value)


@helper
def activated(x: Vector, activation: int) -> Vector:
    if activation == codes.NONE:
        return x
    if activation == codes.RELU:
        return where_less(x, 0.0, 0.0, x)
    gate = x
    if activation == codes.GELU:  # the logit of the normal distribution, fitted so that GELU is within 4e-6
        square = where_less(x * x, 30.0, x * x, 30.0)
        gate = x * (
            1.5956583
            + square * (0.072931498 + square * (-0.00024598429 + square * (-6.1899607e-05 + square * 2.2814052e-06)))
        )
    return sigmoid(gate) if activation == codes.SIGMOID else x * sigmoid(gate)


@helper
def combined(value: Vector, second: Vector, combine: int, factor: float) -> Vector:
    return value + second * factor if combine == codes.ADD else value * second


@helper
def share_of(count: int, part: int, parts: int) -> tuple[int, int]:
    return count * part // parts, count * (part + 1) // parts
