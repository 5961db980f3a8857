"""The inner loop of a convolution: the sums for a tile of pixels, held in registers.

This is all that depends on the CPU. An input is read a word of 32 bits at a time: one float32, or two bfloat16.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ....ops.cpu.simd import LANES, call_llvm, target_has

# AVX-512 has registers for 16 vectors of sums beside the weights. AVX2's and NEON's have room for 6.
TILE, _VECTORS = (8, 2) if target_has("avx512f") else (6, 1)  # pixels, and vectors of output channels
RUN = 8 * TILE  # pixels that meet each block of weights together
BLOCK = _VECTORS * LANES  # output channels

_WORD = ir.IntType(32)
_LONG = ir.IntType(64)
_SUMS = ir.VectorType(ir.FloatType(), LANES)
_WORDS = ir.VectorType(_WORD, LANES)


def _multiply_add(builder: Any, sums: Any, weights: Any, inputs: Any, is_bfloat16: bool) -> Any:
    """Add the products of two vectors of words to the sums."""
    if is_bfloat16 and target_has("avx512bf16"):
        return call_llvm(builder, "llvm.x86.avx512bf16.dpbf16ps.512", _SUMS, sums, weights, inputs)
    factors = [(weights, inputs)]
    if is_bfloat16:
        halves = (builder.shl, 16), (builder.and_, -(2**16))
        factors = [(take(weights, _WORDS([x] * LANES)), take(inputs, _WORDS([x] * LANES))) for take, x in halves]
    for pair in factors:
        sums = call_llvm(builder, "llvm.fmuladd.v16f32", _SUMS, *(builder.bitcast(x, _SUMS) for x in pair), sums)
    return sums


def _tile_product(vectors: int) -> Any:
    @intrinsic
    def product(_: Any, table: Any, taps: Any, words: Any, weights: Any, bias: Any, out: Any, kind: Any) -> Any:
        """`table` points into [taps, RUN] addresses of input pixels, and `out` at float32 [TILE, BLOCK]."""
        is_bfloat16 = kind.dtype == types.uint16

        def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
            def at(address: Any, element: Any, index: Any) -> Any:
                pointer = builder.inttoptr(address, element.as_pointer())
                return builder.gep(pointer, [_LONG(index) if isinstance(index, int) else index])

            table, taps, words, weights, bias, out, _ = args
            first = [builder.load(at(bias, _SUMS, v), align=4) for v in range(vectors)]
            sums = {(p, v): cgutils.alloca_once_value(builder, first[v]) for p in range(TILE) for v in range(vectors)}
            with cgutils.for_range(builder, taps) as tap:
                row = builder.mul(tap.index, _LONG(RUN))
                pixels = [builder.load(at(table, _LONG, builder.add(row, _LONG(p)))) for p in range(TILE)]
                with cgutils.for_range(builder, words) as word:
                    step = builder.mul(builder.add(builder.mul(tap.index, words), word.index), _LONG(BLOCK // LANES))
                    ws = [
                        builder.load(at(weights, _WORDS, builder.add(step, _LONG(v))), align=4) for v in range(vectors)
                    ]
                    for p, pixel in enumerate(pixels):
                        x = builder.load(at(pixel, _WORD, word.index), align=2)
                        x = builder.insert_element(_WORDS(ir.Undefined), x, _WORD(0))
                        x = builder.shuffle_vector(x, x, _WORDS([0] * LANES))
                        for v, w in enumerate(ws):
                            builder.store(
                                _multiply_add(builder, builder.load(sums[p, v]), w, x, is_bfloat16), sums[p, v]
                            )
            for (p, v), total in sums.items():
                builder.store(builder.load(total), at(out, _SUMS, p * BLOCK // LANES + v), align=4)

        return types.void(*[types.int64] * 6, kind), lower

    return product


block_product = _tile_product(_VECTORS)
vector_product = _tile_product(1)
