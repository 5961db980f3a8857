"""A vector of 16 floats for Numba kernels.

Numba's loop vectoriser needs long loops, and a network's rows are as short as 16 channels. An explicit vector type
keeps values in registers instead. LLVM maps it onto whatever the CPU has: one AVX-512 register, two AVX2, four NEON.
An array of uint16 holds bfloat16, which NumPy has no type for.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_jitable, register_model, type_callable

from ..polynomials import EXP2_MINUS_1, LOG1P, LOG2_E
from .transposing import transpose_in_quarters, transpose_whole

LANES = 16


def target_has(feature: str) -> bool:
    """Whether Numba compiles for a feature such as "avx512f". It may be told to compile for an older CPU than this."""
    features = config.CPU_FEATURES
    return f"+{feature}" in (get_host_cpu_features() if features is None else features).split(",")


Vector = Any  # what mypy calls the type below
_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)
_HALVES = ir.VectorType(ir.IntType(16), LANES)


class _VectorType(types.Type):
    pass


_vector = _VectorType("float32x16")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))

# Without reference counting, a helper that takes arrays costs no atomic operations, which threads would fight over.
# Unlike `njit`, this compiles a helper once for all constant arguments, and builds no wrapper for Python to call.
helper = register_jitable(_nrt=False, error_model="numpy", forceinline=True)
routine = register_jitable(_nrt=False, error_model="numpy")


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


def _widened(builder: Any, stored: Any) -> Any:
    if stored.type == _FLOATS:
        return stored
    return builder.bitcast(builder.shl(builder.zext(stored, _INTS), _INTS([16] * LANES)), _FLOATS)


def _narrowed(builder: Any, value: Any, stored_type: Any) -> Any:
    if stored_type == _FLOATS:
        return value
    rounded = builder.add(builder.bitcast(value, _INTS), _INTS([0x8000] * LANES))
    return builder.trunc(builder.lshr(rounded, _INTS([16] * LANES)), _HALVES)


def _stored_type(dtype: Any) -> Any:
    return {types.float32: _FLOATS, types.uint16: _HALVES}[dtype]


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The 16 floats that start at `array[index]`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _address(context, builder, signature.args, args)
        return _widened(
            builder, builder.load(builder.bitcast(address, _stored_type(array.dtype).as_pointer()), align=2)
        )

    return _vector(array, index), lower


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    """Write 16 floats from `array[index]` on."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        stored = _narrowed(builder, _as_vector(context, builder, args[2], value), _stored_type(array.dtype))
        address = builder.bitcast(_address(context, builder, signature.args, args), stored.type.as_pointer())
        builder.store(stored, address, align=2)

    return types.void(array, index, value), lower


def _first_lanes(builder: Any, count: Any) -> Any:
    limit = builder.insert_element(_INTS(ir.Undefined), builder.trunc(count, ir.IntType(32)), ir.IntType(32)(0))
    return builder.icmp_signed("<", _INTS(list(range(LANES))), builder.shuffle_vector(limit, limit, _INTS([0] * LANES)))


def call_llvm(builder: Any, name: str, result_type: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result_type, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


def _masked_name(action: str, stored_type: Any) -> str:
    return f"llvm.masked.{action}.v16{'f32' if stored_type == _FLOATS else 'i16'}.p0"


def _plain_or_masked(
    builder: Any, count: Any, plain: Callable, masked: Callable, test: str = ">=", lanes: int = LANES
) -> None:
    """Only AVX-512 has masks for free. Elsewhere a usual count of `lanes` takes a branch of its own."""
    if target_has("avx512bw"):
        masked()
        return
    with builder.if_else(builder.icmp_signed(test, count, count.type(lanes)), likely=True) as (if_whole, otherwise):
        with if_whole:
            plain()
        with otherwise:
            masked()


@intrinsic
def load_first(_: Any, address: Any, kind: Any, count: Any) -> Any:
    """At most `count` values of the NumPy type `kind` from an address, and zeros after them."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = _stored_type(kind.dtype)
        pointer = builder.inttoptr(args[0], stored.as_pointer())
        result = cgutils.alloca_once(builder, stored)

        def masked() -> None:
            arguments = pointer, ir.IntType(32)(2), _first_lanes(builder, args[2]), stored(None)
            builder.store(call_llvm(builder, _masked_name("load", stored), stored, *arguments), result)

        _plain_or_masked(builder, args[2], lambda: builder.store(builder.load(pointer, align=2), result), masked)
        return _widened(builder, builder.load(result))

    return _vector(types.int64, kind, types.int64), lower


@intrinsic
def store_first(_: Any, address: Any, kind: Any, count: Any, value: Any) -> Any:
    """Write at most `count` lanes to an address, as the NumPy type `kind`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        stored = _narrowed(builder, _as_vector(context, builder, args[3], value), _stored_type(kind.dtype))
        pointer = builder.inttoptr(args[0], stored.type.as_pointer())

        def masked() -> None:
            arguments = stored, pointer, ir.IntType(32)(2), _first_lanes(builder, args[2])
            call_llvm(builder, _masked_name("store", stored.type), ir.VoidType(), *arguments)

        def half() -> None:
            lanes = builder.shuffle_vector(stored, stored, ir.VectorType(ir.IntType(32), 8)(list(range(8))))
            builder.store(lanes, builder.bitcast(pointer, lanes.type.as_pointer()), align=2)

        def whole() -> None:
            builder.store(stored, pointer, align=2)

        _plain_or_masked(builder, args[2], whole, partial(_plain_or_masked, builder, args[2], half, masked, "==", 8))

    return types.void(types.int64, kind, types.int64, value), lower


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A number in every lane."""
    return _vector(value), lambda context, builder, signature, args: _as_vector(context, builder, args[0], value)


@intrinsic
def first_lane(_: Any, vector: Any) -> Any:
    """The first lane's value in every lane."""
    return _vector(vector), lambda _, builder, __, args: builder.shuffle_vector(args[0], args[0], _INTS([0] * LANES))


@intrinsic
def square_root(_: Any, vector: Any) -> Any:
    return _vector(vector), lambda _, builder, __, args: call_llvm(builder, "llvm.sqrt.v16f32", _FLOATS, args[0])


@intrinsic
def keep_first(_: Any, vector: Any, count: Any, rest: Any) -> Any:
    """The first `count` lanes of `vector`, and `rest` in the others."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(_first_lanes(builder, args[1]), args[0], _as_vector(context, builder, args[2], rest))

    return _vector(vector, types.int64, rest), lower


@intrinsic
def transpose(_: Any, array: Any, index: Any) -> Any:
    """Transpose the 16 x 16 floats that start at `array[index]`, in place."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = builder.bitcast(_address(context, builder, signature.args, args), _FLOATS.as_pointer())
        (transpose_whole if target_has("avx512f") else transpose_in_quarters)(builder, first)

    return types.void(array, index), lower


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
        purpose = word(0), word(2), word(1)  # to read, into the second level, as data
        for array_kind, array in zip(arrays, cgutils.unpack_tuple(builder, args[0]), strict=True):
            address = _address(context, builder, (array_kind, index), (array, args[1]))
            call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), builder.bitcast(address, cgutils.voidptr_t), *purpose)

    return types.void(arrays, index), lower


@intrinsic
def where_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then if left < right else otherwise`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, yes, no = (_as_vector(context, builder, *arg) for arg in zip(args, signature.args, strict=True))
        return builder.select(builder.fcmp_ordered("<", a, b), yes, no)

    return _vector(left, right, then, otherwise), lower


def _across_lanes(combine: Callable) -> Any:
    @intrinsic
    def reduction(_: Any, vector: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            value = args[0]
            for distance in (8, 4, 2, 1):  # always in this order, so that sums repeat exactly
                partners = _INTS([lane ^ distance for lane in range(LANES)])
                value = combine(builder, value, builder.shuffle_vector(value, value, partners))
            return builder.extract_element(value, ir.IntType(32)(0))

        return types.float32(vector), lower

    return reduction


total = _across_lanes(lambda builder, a, b: builder.fadd(a, b))
highest = _across_lanes(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))


@intrinsic
def _low_bits_as_exponent(_: Any, vector: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(args[0], _INTS), _INTS([23] * LANES)), _FLOATS)

    return _vector(vector), lower


# Adding this rounds to a whole number and leaves it, with float32's exponent bias, in the lowest bits.
_ROUNDER = 1.5 * 2**23 + 127


@register_jitable
def aligned_zeros(count: int) -> np.ndarray:
    """Room for `count` vectors, each on a cache line of its own."""
    memory = np.zeros((count + 1) * LANES, np.float32)
    return memory[-(np.int64(memory.ctypes.data) // 4) % LANES :]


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
def sigmoid(x: Vector) -> Vector:
    return 1.0 / (1.0 + exp2(x * -LOG2_E))


@helper
def softplus(x: Vector) -> tuple[Vector, Vector]:
    """log(1 + exp(x)) and its slope."""
    e = exp2(x * where_less(x, 0.0, LOG2_E, -LOG2_E))
    c = LOG1P
    square = e * e
    even = c[0] + square * (c[2] + square * (c[4] + square * c[6]))
    odd = c[1] + square * (c[3] + square * c[5])
    return where_less(x, 0.0, 0.0, x) + e * (even + e * odd), where_less(x, 0.0, e, 1.0) / (1.0 + e)
