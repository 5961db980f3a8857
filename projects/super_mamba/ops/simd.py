"""A vector of 16 floats for Numba kernels.

Numba's loop vectoriser needs long loops, and a network's rows are as short as 16 channels. An explicit vector type
keeps values in registers instead. LLVM maps it onto whatever the CPU has: one AVX-512 register, two AVX2, four NEON.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .polynomials import EXP2_MINUS_1, LOG1P, LOG2_E

LANES = 16

Vector = Any  # what mypy calls the type below
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)


class _VectorType(types.Type):
    pass


_vector = _VectorType("float32x16")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))

# Without reference counting, a helper that takes arrays costs no atomic operations, which threads would fight over.
helper = njit(_nrt=False, error_model="numpy", forceinline=True)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _vector:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTS([0] * LANES))


def _define_arithmetic(function: Callable, instruction: str) -> None:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = [_as_vector(context, builder, *arg) for arg in zip(args, signature.args, strict=True)]
        return getattr(builder, instruction)(*operands, flags=["contract"])

    type_callable(function)(lambda _: lambda left, right: _vector if _vector in (left, right) else None)
    for kinds in [(_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)]:
        lower_builtin(function, *kinds)(lower)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_arithmetic(getattr(operator, _name), _instruction)
    _define_arithmetic(getattr(operator, f"i{_name}"), _instruction)


def _address(context: Any, builder: Any, kinds: Any, args: Any) -> Any:
    kind, index_kinds = kinds[:2]
    parts = zip(cgutils.unpack_tuple(builder, args[1]), index_kinds, strict=True)
    index = [context.cast(builder, value, index_kind, types.intp) for value, index_kind in parts]
    return cgutils.get_item_pointer(context, builder, kind, context.make_array(kind)(context, builder, args[0]), index)


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The 16 floats that start at `array[index]`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(
            builder.bitcast(_address(context, builder, signature.args, args), _FLOATS.as_pointer()), align=4
        )

    return _vector(array, index), lower


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write 16 floats from `array[index]` on."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(_address(context, builder, signature.args, args), _FLOATS.as_pointer())
        builder.store(_as_vector(context, builder, args[2], value), address, align=4)

    return types.void(array, index, value), lower


@intrinsic
def broadcast(_: Any, array: Any, index: Any) -> Any:
    """`array[index]` in every lane."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _as_vector(context, builder, builder.load(_address(context, builder, signature.args, args)), array.dtype)

    return _vector(array, index), lower


@intrinsic
def prefetch(_: Any, arrays: Any, index: Any) -> Any:
    """Start to bring `array[index]` into the cache, for each of a tuple of arrays."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        word = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for array_kind, array in zip(arrays, cgutils.unpack_tuple(builder, args[0]), strict=True):
            address = builder.bitcast(_address(context, builder, (array_kind, index), (array, args[1])), kind.args[0])
            builder.call(function, [address, word(0), word(2), word(1)])  # to read, into the second level, as data

    return types.void(arrays, index), lower


@intrinsic
def where_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then if left < right else otherwise`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, yes, no = (_as_vector(context, builder, *arg) for arg in zip(args, signature.args, strict=True))
        return builder.select(builder.fcmp_ordered("<", a, b), yes, no)

    return _vector(left, right, then, otherwise), lower


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """The sum of the lanes, always added in the same order."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        for distance in (8, 4, 2, 1):
            partners = _INTS([lane ^ distance for lane in range(LANES)])
            value = builder.fadd(value, builder.shuffle_vector(value, value, partners))
        return builder.extract_element(value, ir.IntType(32)(0))

    return types.float32(vector), lower


@intrinsic
def _low_bits_as_exponent(_: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(args[0], _INTS), _INTS([23] * LANES)), _FLOATS)

    return _vector(vector), lower


# Adding this rounds to a whole number and leaves it, with float32's exponent bias, in the lowest bits.
_ROUNDER = 1.5 * 2**23 + 127


@helper
def accumulate(array: np.ndarray, index: tuple, value: Vector) -> None:
    store(array, index, load(array, index) + value)


@helper
def exp2(x: Vector) -> Vector:
    """2 ** x, floored at 2 ** -64 to keep products clear of slow denormal numbers. NaN stays NaN."""
    x = where_less(x, -64.0, -64.0, x)
    x = where_less(128.0, x, 128.0, x)
    rounded = x + _ROUNDER
    f = x - (rounded - _ROUNDER)
    c = EXP2_MINUS_1
    return _low_bits_as_exponent(rounded) * (1.0 + f * (c[0] + f * (c[1] + f * (c[2] + f * (c[3] + f * c[4])))))


@helper
def softplus(x: Vector) -> tuple[Vector, Vector]:
    """log(1 + exp(x)) and its slope."""
    e = exp2(x * where_less(x, 0.0, LOG2_E, -LOG2_E))
    c, square = LOG1P, e * e
    even = c[0] + square * (c[2] + square * (c[4] + square * c[6]))
    odd = c[1] + square * (c[3] + square * c[5])
    return where_less(x, 0.0, 0.0, x) + e * (even + e * odd), where_less(x, 0.0, e, 1.0) / (1.0 + e)
