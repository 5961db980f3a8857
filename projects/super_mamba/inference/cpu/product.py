"""The inner loop of a convolution: the sums for a tile of pixels, held in registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor
from torch.nn import functional as F

from ...ops.simd import LANES, call_llvm

TILE = 8  # pixels
RUN = 64  # pixels that meet each block of weights together
BLOCK = 2 * LANES  # output channels

_WORD = ir.IntType(32)
_LONG = ir.IntType(64)
_SUMS = ir.VectorType(ir.FloatType(), LANES)
_PAIRS = ir.VectorType(_WORD, LANES)


def packed(weight: Tensor) -> Tensor:
    """[out, in, rows, columns] in the order that the loop reads: block, tap, pair of inputs, output, the pair."""
    padded = F.pad(weight.flatten(2), (0, 0, 0, weight.shape[1] % 2, 0, -len(weight) % BLOCK))
    return padded.unflatten(1, (-1, 2)).unflatten(0, (-1, BLOCK)).permute(0, 4, 2, 1, 3).bfloat16().contiguous()


def _tile_product(vectors: int) -> Any:
    @intrinsic
    def product(_: Any, table: Any, taps: Any, pairs: Any, weights: Any, bias: Any, out: Any) -> Any:
        """`table` points into [taps, RUN] addresses of input pixels, and `out` at float32 [TILE, BLOCK]."""

        def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
            def at(address: Any, kind: Any, index: Any) -> Any:
                pointer = builder.inttoptr(address, kind.as_pointer())
                return builder.gep(pointer, [_LONG(index) if isinstance(index, int) else index])

            table, taps, pairs, weights, bias, out = args
            first = [builder.load(at(bias, _SUMS, v), align=4) for v in range(vectors)]
            sums = {(p, v): cgutils.alloca_once_value(builder, first[v]) for p in range(TILE) for v in range(vectors)}
            with cgutils.for_range(builder, taps) as tap:
                row = builder.mul(tap.index, _LONG(RUN))
                pixels = [builder.load(at(table, _LONG, builder.add(row, _LONG(p)))) for p in range(TILE)]
                with cgutils.for_range(builder, pairs) as pair:
                    step = builder.mul(builder.add(builder.mul(tap.index, pairs), pair.index), _LONG(BLOCK // LANES))
                    ws = [
                        builder.load(at(weights, _PAIRS, builder.add(step, _LONG(v))), align=4) for v in range(vectors)
                    ]
                    for p, pixel in enumerate(pixels):
                        x = builder.load(at(pixel, _WORD, pair.index), align=2)
                        x = builder.insert_element(_PAIRS(ir.Undefined), x, _WORD(0))
                        x = builder.shuffle_vector(x, x, _PAIRS([0] * LANES))
                        for v, w in enumerate(ws):
                            name = "llvm.x86.avx512bf16.dpbf16ps.512"
                            builder.store(call_llvm(builder, name, _SUMS, builder.load(sums[p, v]), w, x), sums[p, v])
            for (p, v), total in sums.items():
                builder.store(builder.load(total), at(out, _SUMS, p * BLOCK // LANES + v), align=4)

        return types.void(*[types.int64] * 6), lower

    return product


block_product = _tile_product(2)
half_block_product = _tile_product(1)
