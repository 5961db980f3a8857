"""Norms, means and maxima, and the choice of the pixels that score high enough."""

from typing import Any

import numpy as np
from numpy import ndarray

from ....ops.cpu.simd import (
    LANES,
    Vector,
    broadcast,
    helper,
    highest,
    keep_first,
    load,
    routine,
    splat,
    square_root,
    store,
    transpose,
    where_less,
)
from .. import instructions as codes
from ..instructions import INPUT, OUT
from .operands import (
    ZEROS_BYTES,
    Settings,
    array_at,
    place_of,
    read,
    share_of,
    write,
)


@helper
def _fold_rows(block: ndarray, by_maximum: bool) -> Vector:
    """Lane i is the sum or the maximum of row i."""
    transpose(block, (0, 0))
    folded = load(block, (0, 0))
    for row in range(1, LANES):
        value = load(block, (row, 0))
        folded = where_less(folded, value, value, folded) if by_maximum else folded + value
    return folded


@routine
def over_channels(op: Settings, operands: ndarray, part: int, parts: int, scratch: int, kind: Any) -> None:
    """Each pixel's mean, maximum or normalised values, for 16 pixels at a time."""
    out = place_of(operands, OUT)
    x = place_of(operands, INPUT)
    channels = op.channels
    work = array_at(scratch + ZEROS_BYTES, (2, LANES, LANES), np.float32)
    first, last = share_of(op.rows, part, parts)
    for start in range(first, last, LANES):
        count = min(LANES, last - start)
        if op.kind == codes.CHANNEL_MAX:
            for i in range(count):
                most = splat(-np.inf)
                for c in range(0, channels, LANES):
                    value = keep_first(read(x, (start + i) * x.pitch + c, channels - c), channels - c, most)
                    most = where_less(most, value, value, most)
                store(work, (0, i, 0), most)
            write(out, start, count, _fold_rows(work[0], True))
            continue
        for i in range(count):
            sums = squares = splat(0)
            for c in range(0, channels, LANES):
                value = read(x, (start + i) * x.pitch + c, channels - c)
                sums = sums + value
                squares = squares + value * value
            store(work, (0, i, 0), sums)
            store(work, (1, i, 0), squares)
        mean = splat(0) if op.kind == codes.RMS_NORM else _fold_rows(work[0], False) / channels
        if op.kind == codes.CHANNEL_MEAN:
            write(out, start, count, mean)
            continue
        variance = _fold_rows(work[1], False) / channels - mean * mean
        store(work, (0, 0, 0), mean)
        store(work, (1, 0, 0), 1.0 / square_root(where_less(variance, 0.0, 0.0, variance) + op.factor))
        for i in range(count):
            centre = broadcast(work, (0, 0, i))
            scale = broadcast(work, (1, 0, i))
            for c in range(0, channels, LANES):
                value = (read(x, (start + i) * x.pitch + c, channels - c) - centre) * scale
                write(out, (start + i) * out.pitch + c, channels - c, value)


@routine
def pixel_mean(op: Settings, operands: ndarray, part: int, parts: int, scratch: int, kind: Any) -> None:
    out = place_of(operands, OUT)
    x = place_of(operands, INPUT)
    for c in range(part * LANES, op.channels, parts * LANES):
        sums = splat(0)
        for pixel in range(op.rows):
            sums += read(x, pixel * x.pitch + c, op.channels - c)
        write(out, c, op.channels - c, sums / op.rows)


@routine
def select(op: Settings, operands: ndarray, part: int, parts: int, scratch: int, kind: Any) -> None:
    """The count and the list of the pixels that have a value above the threshold, or touch one that does."""
    if part:
        return
    x = place_of(operands, INPUT)
    rows = op.rows
    columns = op.columns
    chosen = array_at(operands[OUT, 0], (1 + rows * columns,), np.int32)
    for pixel in range(rows * columns + 1):
        chosen[pixel] = 0
    for pixel in range(rows * columns):
        for c in range(0, op.channels, LANES):
            value = keep_first(read(x, pixel * x.pitch + c, op.channels - c), op.channels - c, -np.inf)
            if highest(value) > op.factor:
                row = pixel // columns
                column = pixel % columns
                for y in range(max(row - 1, 0), min(row + 2, rows)):
                    for z in range(max(column - 1, 0), min(column + 2, columns)):
                        chosen[1 + y * columns + z] = 1
    for pixel in range(rows * columns):
        if chosen[1 + pixel]:
            chosen[0] += 1
            chosen[chosen[0]] = pixel
