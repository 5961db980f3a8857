"""A dense convolution, as products of weights with pixels that a table of addresses points to."""

from typing import Any

import numpy as np
from numpy import ndarray

from ....ops.cpu.simd import (
    LANES,
    helper,
    load_first,
    routine,
)
from .. import instructions as codes
from ..instructions import BIAS, INDICES, INPUT, OTHER, OUT, WEIGHTS
from .operands import (
    ZEROS_BYTES,
    Place,
    Settings,
    activated,
    array_at,
    combined,
    place_of,
    read,
    share_of,
    size_of,
    write,
)
from .product import BLOCK, RUN, TILE, block_product, vector_product


@routine
def _fill_table(
    op: Settings, x: Place, pixels: ndarray, corners: ndarray, table: ndarray, zeros: int, size: int
) -> None:
    """The address that each tap reads for each of a run of output pixels."""
    columns = op.columns
    stride = op.stride
    in_rows = op.in_rows
    in_columns = op.in_columns
    pitch = size * x.pitch
    if len(table) == 1:
        for i in range(RUN):
            table[0, i] = x.address + pixels[i] * pitch
        return
    for i in range(RUN):
        row = np.int64((pixels[i] + 0.5) * (1 / columns))
        corners[0, i] = row * stride
        corners[1, i] = (pixels[i] - row * columns) * stride
        corners[2, i] = x.address + (corners[0, i] * in_columns + corners[1, i]) * pitch
    for tap in range(len(table)):
        down = tap // op.window_columns * op.dilation - op.top
        across = tap % op.window_columns * op.dilation - op.left
        offset = (down * in_columns + across) * pitch
        addresses = table[tap]
        for i in range(RUN):
            y = np.uint64(corners[0, i] + down)
            z = np.uint64(corners[1, i] + across)
            address = corners[2, i] + offset
            addresses[i] = address if (y < np.uint64(in_rows)) & (z < np.uint64(in_columns)) else zeros


@helper
def _finish(
    sums: int,
    pixels: ndarray,
    c: int,
    count: int,
    out: Place,
    other: Place,
    activation: int,
    combine: int,
    factor: float,
) -> None:
    for i in range(len(pixels)):
        value = activated(load_first(sums + 4 * i * BLOCK, np.float32, LANES), activation)
        if combine:
            value = combined(value, read(other, pixels[i] * other.pitch + c, count), combine, factor)
        write(out, pixels[i] * out.pitch + c, count, value)


@routine
def finish(op: Settings, sums: int, pixels: ndarray, c: int, out: Place, other: Place) -> None:
    """Activate one vector of channels of these pixels' sums, combine it with OTHER, and write it."""
    count = op.channels - c
    # With constants for arguments, the usual cases compile to loops that have no branches.
    if op.activation == codes.SILU and not op.combine:
        _finish(sums, pixels, c, count, out, other, codes.SILU, codes.NONE, op.factor)
    elif op.activation == codes.NONE and not op.combine:
        _finish(sums, pixels, c, count, out, other, codes.NONE, codes.NONE, op.factor)
    else:
        _finish(sums, pixels, c, count, out, other, op.activation, op.combine, op.factor)


@routine
def convolve(op: Settings, operands: ndarray, part: int, parts: int, scratch: int, kind: Any) -> None:
    """The activation comes before OTHER is combined. With INDICES, a count and then pixels, only those are made."""
    out = place_of(operands, OUT)
    x = place_of(operands, INPUT)
    other = place_of(operands, OTHER)
    channels = op.channels
    taps = op.window_rows * op.window_columns
    words = (op.in_channels * size_of(kind) + 3) // 4
    sparse = operands[INDICES, 0] != 0
    chosen = array_at(operands[INDICES, 0], (1 + op.rows * op.columns,), np.int32)
    first, last = share_of(chosen[0] if sparse else op.rows * op.columns, part, parts)
    sums = scratch + ZEROS_BYTES
    tables = scratch + ZEROS_BYTES + RUN * BLOCK * 4
    pixels = array_at(tables, (RUN,), np.int64)
    corners = array_at(tables + RUN * 8, (3, RUN), np.int64)
    table_at = tables + 4 * RUN * 8
    for start in range(first, last, RUN):
        count = min(RUN, last - start)
        for i in range(RUN):
            pixels[i] = min(start + i, last - 1)
        for i in range(RUN if sparse else 0):
            pixels[i] = chosen[1 + pixels[i]]
        _fill_table(op, x, pixels, corners, array_at(table_at, (taps, RUN), np.int64), scratch, size_of(kind))
        for block in range(0, channels, BLOCK):
            weights = operands[WEIGHTS, 0] + block * taps * words * 4
            bias = operands[BIAS, 0] + block * 4
            for i in range(0, count, TILE):
                if BLOCK > LANES and channels - block > LANES:
                    block_product(table_at + i * 8, taps, words, weights, bias, sums + i * BLOCK * 4, kind)
                else:
                    vector_product(table_at + i * 8, taps, words, weights, bias, sums + i * BLOCK * 4, kind)
            for c in range(block, min(block + BLOCK, channels), LANES):
                finish(op, sums + 4 * (c - block), pixels[:count], c, out, other)
