"""Depthwise convolutions, pools and upsampling, in which each channel keeps to itself."""

from typing import Any

import numpy as np
from numpy import ndarray

from ....ops.cpu.simd import (
    LANES,
    accumulate,
    load,
    load_first,
    routine,
    splat,
    store,
    where_less,
)
from .. import instructions as codes
from ..instructions import BIAS, INPUT, OUT, WEIGHTS
from .operands import (
    ZEROS_BYTES,
    Settings,
    activated,
    array_at,
    place_of,
    share_of,
    size_of,
    write,
)
from .product import RUN


@routine
def slide(op: Settings, operands: ndarray, part: int, parts: int, scratch: int, kind: Any) -> None:
    """A depthwise convolution or a max pool. With `halvings`, each input pixel serves several outputs."""
    out = place_of(operands, OUT)
    x = place_of(operands, INPUT)
    weights = operands[WEIGHTS, 0]
    bias = operands[BIAS, 0]
    columns = op.columns
    channels = op.channels
    activation = op.activation
    pooling = op.kind == codes.MAX_POOL
    stride = op.stride
    halvings = op.halvings
    sums = array_at(scratch + ZEROS_BYTES, (RUN, LANES), np.float32)
    first, last = share_of(op.rows, part, parts)
    for row in range(first, last):
        top = (row * stride >> halvings) - op.top
        for start in range(0, columns, RUN):
            end = min(start + RUN, columns)
            for c in range(0, channels, LANES):
                count = channels - c
                initial = splat(-np.inf) if pooling else load_first(bias + 4 * c, np.float32, count)
                for i in range(end - start):
                    store(sums, (i, 0), initial)
                for across in range(op.window_columns):
                    shift = across - op.left
                    low = max(start, (stride - 1 - shift) // stride)
                    high = min(end, ((op.in_columns - shift << halvings) + stride - 1) // stride)
                    for down in range(max(-top, 0), min(op.window_rows, op.in_rows - top)):
                        origin = x.address + size_of(kind) * (((top + down) * op.in_columns + shift) * x.pitch + c)
                        if pooling:
                            for column in range(low, high):
                                tap = load_first(
                                    origin + size_of(kind) * (column * stride >> halvings) * x.pitch, kind, count
                                )
                                most = load(sums, (column - start, 0))
                                store(sums, (column - start, 0), where_less(most, tap, tap, most))
                            continue
                        at = (down * op.window_columns + across) * channels + c
                        weight = load_first(weights + 4 * at, np.float32, count)
                        for column in range(low, high):
                            tap = load_first(origin + size_of(kind) * column * stride * x.pitch, kind, count)
                            accumulate(sums, (column - start, 0), tap * weight)
                for column in range(start, end):
                    value = activated(load(sums, (column - start, 0)), activation)
                    write(out, (row * columns + column) * out.pitch + c, count, value)
