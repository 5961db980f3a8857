"""Triton helpers that work on a tile of [CHUNK steps, BLOCK channels].

Loads, stores and matrix products take tiles, which Triton spreads over a warp as it likes. The recurrence takes a tuple
of rows, one for each step, so that a thread has all of its channel's steps in registers and needs no shuffles.

A view is a tuple (pointer, strides) of a [batch, L, K, *] tensor. `select` turns it into the (pointer, pixel stride,
column stride) of one image and direction. Every offset that can pass 2 ** 31 is 64-bit.
"""

import triton
import triton.language as tl

from .. import polynomials

CHUNK = tl.constexpr(16)
LOG2_E = tl.constexpr(polynomials.LOG2_E)
_LOG1P = tl.constexpr(polynomials.LOG1P)


@triton.jit
def select(view: tl.tuple, image: tl.tensor, direction: tl.tensor) -> tl.tuple:
    pointer, strides = view
    return pointer + image * strides[0] + direction * strides[2], strides[1], strides[3]


@triton.jit
def chunk_pixels(
    orders: tl.tensor, way: tl.tensor, chunk: tl.tensor, length: tl.tensor, WAYS: tl.constexpr
) -> tl.tuple:
    """The pixels of a way's chunk, and which of them exist."""
    steps = chunk * CHUNK + tl.arange(0, CHUNK)
    if WAYS == 1:
        pixels, exists = steps, steps < length
    else:
        pixels = tl.load(orders + way * tl.cdiv(length, CHUNK) * CHUNK + steps)
        exists = pixels >= 0
    return pixels.to(tl.int64), exists


@triton.jit
def addresses(plane: tl.tuple, pixels: tl.tensor, columns: tl.tensor) -> tl.tensor:
    return plane[0] + pixels[:, None] * plane[1] + columns.to(tl.int64)[None, :] * plane[2]


@triton.jit
def only_if(condition: tl.tensor, mask: tl.tensor) -> tl.tensor:
    """`condition & mask`, for a scalar condition. Triton's interpreter would make that integers, and then refuse it."""
    return tl.where(condition, mask, False)


@triton.jit
def load_tile(plane: tl.tuple, pixels: tl.tensor, columns: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return tl.load(addresses(plane, pixels, columns), mask, 0.0).to(tl.float32)


@triton.jit
def _unbind(bits: tl.tensor) -> tl.tuple:
    """[BLOCK, 2, 2, ...] as a tuple of [BLOCK], in which the last axis is the lowest bit of the index."""
    parts = (bits,)
    for _ in tl.static_range(len(bits.shape) - 1):
        evens, odds = (), ()
        for index in tl.static_range(len(parts)):
            even, odd = tl.split(parts[index])
            evens, odds = evens + (even,), odds + (odd,)
        parts = evens + odds
    return parts


@triton.jit
def as_rows(tile: tl.tensor) -> tl.tuple:
    return _unbind(tl.reshape(tl.trans(tile), tile.shape[1], 2, 2, 2, 2))


@triton.jit
def as_tile(rows: tl.tuple) -> tl.tensor:
    for _ in tl.static_range(4):
        joined = ()
        for index in tl.static_range(len(rows) // 2):
            joined = joined + (tl.join(rows[index], rows[index + len(rows) // 2]),)
        rows = joined
    return tl.trans(tl.reshape(rows[0], rows[0].shape[0], CHUNK))


@triton.jit
def load_shared(B: tl.tuple, C: tl.tuple, pixels: tl.tensor, n: tl.tensor, exists: tl.tensor) -> tl.tensor:
    """[2, CHUNK]: column n of B and of C.

    Together they are one value for each thread of the warp. Triton would repeat a smaller load in every thread.
    """
    n = tl.cast(n, tl.int64)
    of_B, of_C = (B[0] + n * B[2] + pixels * B[1])[None, :], (C[0] + n * C[2] + pixels * C[1])[None, :]
    return tl.load(tl.where(tl.arange(0, 2)[:, None] == 0, of_B, of_C), exists[None, :], 0.0)


@triton.jit
def shared_rows(shared: tl.tensor, BLOCK: tl.constexpr) -> tl.tuple:
    """What `load_shared` gave, as CHUNK rows of B and then CHUNK rows of C."""
    return _unbind(tl.broadcast_to(tl.reshape(shared.to(tl.float32), 1, 2, 2, 2, 2, 2), BLOCK, 2, 2, 2, 2, 2))


@triton.jit
def matmul(left: tl.tensor, right: tl.tensor, total: tl.tensor, BF16: tl.constexpr) -> tl.tensor:
    """total + left @ right on the tensor cores, as precisely as the scan's inputs deserve."""
    if BF16:
        total = tl.dot(left.to(tl.bfloat16), right.to(tl.bfloat16), total)
    else:
        total = tl.dot(left, right, total, input_precision="tf32x3")
    return total


@triton.jit
def softplus(x: tl.tensor) -> tl.tuple:
    """log(1 + exp(x)) and its slope."""
    e = tl.exp2(-tl.abs(x) * LOG2_E)
    ratio = _LOG1P[6]
    for power in tl.static_range(5, -1, -1):
        ratio = ratio * e + _LOG1P[power]
    return tl.where(x < 0, 0.0, x) + e * ratio, tl.where(x < 0, e, 1.0) / (1 + e)


@triton.jit
def sum_into_column(columns: tl.tensor, n: tl.tensor, rows: tl.tuple, BF16: tl.constexpr) -> tl.tensor:
    """Put each row's sum over channels in column n. The tensor cores add faster than a warp's shuffles."""
    ones = tl.full([rows[0].shape[0], columns.shape[1]], 1.0, tl.float32)
    sums = matmul(as_tile(rows), ones, tl.zeros(columns.shape, tl.float32), BF16)
    return tl.where(tl.arange(0, columns.shape[1])[None, :] == n, sums, columns)
