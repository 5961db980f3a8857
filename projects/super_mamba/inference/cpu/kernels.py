"""One kernel for each kind of instruction. Each does share `part` of `parts` of the work, on channels-last maps."""

from typing import Any, NamedTuple

import numpy as np
from numba import prange, types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array
from numpy import ndarray

from ...ops.numba_launch import kernel
from ...ops.numba_scan import kernels as scan_kernels
from ...ops.receptive_field.kernels import PER_FEATURE, TAPS, feature_row
from ...ops.simd import (
    LANES,
    Vector,
    accumulate,
    broadcast,
    first_lane,
    helper,
    highest,
    keep_first,
    load,
    load_first,
    routine,
    sigmoid,
    splat,
    square_root,
    store,
    store_first,
    transpose,
    where_less,
)
from . import instructions as codes
from .instructions import BIAS, INDICES, INPUT, OTHER, OUT, SPARE, WEIGHTS
from .product import BLOCK, RUN, TILE, block_product, half_block_product

# Each thread's scratch memory starts with zeros, which a convolution reads for padding.
ZEROS_BYTES = 2**14
SCRATCH_BYTES = 2**19
WORK_FLOATS = (SCRATCH_BYTES - ZEROS_BYTES) // 4

Settings = Any  # a record of instructions.SETTINGS


class Place(NamedTuple):
    address: int
    pitch: int
    row_pitch: int
    step: int
    wide: int


@intrinsic
def _array(_: Any, address: Any, shape: Any, kind: Any) -> Any:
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


@helper
def _place(operands: ndarray, role: int) -> Place:
    return Place(operands[role, 0], operands[role, 1], operands[role, 2], operands[role, 3], operands[role, 4])


@helper
def _read(place: Place, index: int, count: int) -> Vector:
    if place.wide:
        return load_first(place.address + 4 * index, np.float32, count)
    return load_first(place.address + 2 * index, np.uint16, count)


@helper
def _write(place: Place, index: int, count: int, value: Vector) -> None:
    if place.wide:
        store_first(place.address + 4 * index, np.float32, count, value)
    else:
        store_first(place.address + 2 * index, np.uint16, count, value)


@helper
def _activated(x: Vector, activation: int) -> Vector:
    if activation == codes.NONE:
        return x
    if activation == codes.RELU:
        return where_less(x, 0.0, 0.0, x)
    gate = x
    if activation == codes.GELU:  # within 5e-4 of the exact form
        gate = x * (1.5957691 + 0.0713548 * x * x)
    return sigmoid(gate) if activation == codes.SIGMOID else x * sigmoid(gate)


@helper
def _combined(value: Vector, second: Vector, combine: int, factor: float) -> Vector:
    return value + second * factor if combine == codes.ADD else value * second


@helper
def _share(count: int, part: int, parts: int) -> tuple[int, int]:
    return count * part // parts, count * (part + 1) // parts


@routine
def _fill_table(op: Settings, x: Place, pixels: ndarray, corners: ndarray, table: ndarray, zeros: int) -> None:
    """The address that each tap reads for each of a run of output pixels."""
    columns = op.columns
    stride = op.stride
    in_rows = op.in_rows
    in_columns = op.in_columns
    pitch = 2 * x.pitch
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
        value = _activated(load_first(sums + 4 * i * BLOCK, np.float32, LANES), activation)
        if combine:
            value = _combined(value, _read(other, pixels[i] * other.pitch + c, count), combine, factor)
        _write(out, pixels[i] * out.pitch + c, count, value)


@routine
def _convolve(op: Settings, operands: ndarray, part: int, parts: int, scratch: int) -> None:
    """The activation comes before OTHER is combined. With INDICES, a count and then pixels, only those are made."""
    out = _place(operands, OUT)
    x = _place(operands, INPUT)
    other = _place(operands, OTHER)
    channels = op.channels
    taps = op.window_rows * op.window_columns
    pairs = (op.in_channels + 1) // 2
    sparse = operands[INDICES, 0] != 0
    chosen = _array(operands[INDICES, 0], (1 + op.rows * op.columns,), np.int32)
    first, last = _share(chosen[0] if sparse else op.rows * op.columns, part, parts)
    sums = scratch + ZEROS_BYTES
    tables = scratch + ZEROS_BYTES + RUN * BLOCK * 4
    pixels = _array(tables, (RUN,), np.int64)
    corners = _array(tables + RUN * 8, (3, RUN), np.int64)
    table_at = tables + 4 * RUN * 8
    for start in range(first, last, RUN):
        count = min(RUN, last - start)
        for i in range(RUN):
            pixels[i] = min(start + i, last - 1)
        for i in range(RUN if sparse else 0):
            pixels[i] = chosen[1 + pixels[i]]
        _fill_table(op, x, pixels, corners, _array(table_at, (taps, RUN), np.int64), scratch)
        for block in range(0, channels, BLOCK):
            weights = operands[WEIGHTS, 0] + block * taps * pairs * 4
            bias = operands[BIAS, 0] + block * 4
            for i in range(0, count, TILE):
                if channels - block > LANES:
                    block_product(table_at + i * 8, taps, pairs, weights, bias, sums + i * BLOCK * 4)
                else:
                    half_block_product(table_at + i * 8, taps, pairs, weights, bias, sums + i * BLOCK * 4)
            for c in range(block, min(block + BLOCK, channels), LANES):
                own = sums + 4 * (c - block)
                # With constants for arguments, the usual cases compile to loops that have no branches.
                if op.combine:
                    _finish(own, pixels[:count], c, channels - c, out, other, op.activation, op.combine, op.factor)
                elif op.activation == codes.NONE:
                    _finish(own, pixels[:count], c, channels - c, out, other, codes.NONE, codes.NONE, op.factor)
                elif op.activation == codes.SILU:
                    _finish(own, pixels[:count], c, channels - c, out, other, codes.SILU, codes.NONE, op.factor)
                else:
                    _finish(own, pixels[:count], c, channels - c, out, other, op.activation, codes.NONE, op.factor)


@routine
def _slide(op: Settings, operands: ndarray, part: int, parts: int, scratch: int) -> None:
    """A depthwise convolution or a max pool. With `halvings`, each input pixel serves several outputs."""
    out = _place(operands, OUT)
    x = _place(operands, INPUT)
    weights = operands[WEIGHTS, 0]
    bias = operands[BIAS, 0]
    columns = op.columns
    channels = op.channels
    activation = op.activation
    pooling = op.kind == codes.MAX_POOL
    stride = op.stride
    halvings = op.halvings
    sums = _array(scratch + ZEROS_BYTES, (RUN, LANES), np.float32)
    first, last = _share(op.rows, part, parts)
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
                        origin = x.address + 2 * (((top + down) * op.in_columns + shift) * x.pitch + c)
                        if pooling:
                            for column in range(low, high):
                                tap = load_first(origin + 2 * (column * stride >> halvings) * x.pitch, np.uint16, count)
                                most = load(sums, (column - start, 0))
                                store(sums, (column - start, 0), where_less(most, tap, tap, most))
                            continue
                        at = (down * op.window_columns + across) * channels + c
                        weight = load_first(weights + 4 * at, np.float32, count)
                        for column in range(low, high):
                            tap = load_first(origin + 2 * column * stride * x.pitch, np.uint16, count)
                            accumulate(sums, (column - start, 0), tap * weight)
                for column in range(start, end):
                    value = _activated(load(sums, (column - start, 0)), activation)
                    _write(out, (row * columns + column) * out.pitch + c, count, value)


@helper
def _read_or_repeat(place: Place, index: int, c: int, count: int) -> Vector:
    return _read(place, index + c, count) if place.step else first_lane(_read(place, index, 1))


@helper
def _map_rows(op: Settings, rows: range, out: Place, x: Place, other: Place, activation: int, combine: int) -> None:
    columns = op.columns
    channels = op.channels
    factor = op.factor
    for row in rows:
        for column in range(columns):
            for c in range(0, channels, LANES):
                value = _read_or_repeat(x, row * x.row_pitch + column * x.pitch, c, channels - c)
                if combine:
                    second = _read_or_repeat(other, row * other.row_pitch + column * other.pitch, c, channels - c)
                    value = _combined(value, second, combine, factor)
                _write(out, row * out.row_pitch + column * out.pitch + c, channels - c, _activated(value, activation))


@routine
def _elementwise(op: Settings, operands: ndarray, part: int, parts: int) -> None:
    """The activation comes after OTHER is combined."""
    out = _place(operands, OUT)
    x = _place(operands, INPUT)
    other = _place(operands, OTHER)
    first, last = _share(op.rows, part, parts)
    if op.combine or op.activation or out.wide or x.wide or not x.step:
        _map_rows(op, range(first, last), out, x, other, op.activation, op.combine)
        return
    columns = op.columns
    channels = op.channels
    for row in range(first, last):  # a plain copy, which moves two values in each lane
        for column in range(columns):
            source = x.address + 2 * (row * x.row_pitch + column * x.pitch)
            target = out.address + 2 * (row * out.row_pitch + column * out.pitch)
            for c in range(0, channels // 2, LANES):
                pairs = load_first(source + 4 * c, np.float32, channels // 2 - c)
                store_first(target + 4 * c, np.float32, channels // 2 - c, pairs)
            if channels % 2:
                store_first(
                    target + 2 * channels - 2, np.uint16, 1, load_first(source + 2 * channels - 2, np.uint16, 1)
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
def _over_channels(op: Settings, operands: ndarray, part: int, parts: int, scratch: int) -> None:
    """Each pixel's mean, maximum or normalised values, for 16 pixels at a time."""
    out = _place(operands, OUT)
    x = _place(operands, INPUT)
    channels = op.channels
    kind = op.kind
    work = _array(scratch + ZEROS_BYTES, (2, LANES, LANES), np.float32)
    first, last = _share(op.rows, part, parts)
    for start in range(first, last, LANES):
        count = min(LANES, last - start)
        if kind == codes.CHANNEL_MAX:
            for i in range(count):
                most = splat(-np.inf)
                for c in range(0, channels, LANES):
                    value = keep_first(_read(x, (start + i) * x.pitch + c, channels - c), channels - c, most)
                    most = where_less(most, value, value, most)
                store(work, (0, i, 0), most)
            _write(out, start, count, _fold_rows(work[0], True))
            continue
        for i in range(count):
            sums = squares = splat(0)
            for c in range(0, channels, LANES):
                value = _read(x, (start + i) * x.pitch + c, channels - c)
                sums = sums + value
                squares = squares + value * value
            store(work, (0, i, 0), sums)
            store(work, (1, i, 0), squares)
        mean = splat(0) if kind == codes.RMS_NORM else _fold_rows(work[0], False) / channels
        if kind == codes.CHANNEL_MEAN:
            _write(out, start, count, mean)
            continue
        variance = _fold_rows(work[1], False) / channels - mean * mean
        store(work, (0, 0, 0), mean)
        store(work, (1, 0, 0), 1.0 / square_root(where_less(variance, 0.0, 0.0, variance) + op.factor))
        for i in range(count):
            centre = broadcast(work, (0, 0, i))
            scale = broadcast(work, (1, 0, i))
            for c in range(0, channels, LANES):
                value = (_read(x, (start + i) * x.pitch + c, channels - c) - centre) * scale
                _write(out, (start + i) * out.pitch + c, channels - c, value)


@routine
def _pixel_mean(op: Settings, operands: ndarray, part: int, parts: int) -> None:
    out = _place(operands, OUT)
    x = _place(operands, INPUT)
    for c in range(part * LANES, op.channels, parts * LANES):
        sums = splat(0)
        for pixel in range(op.rows):
            sums += _read(x, pixel * x.pitch + c, op.channels - c)
        _write(out, c, op.channels - c, sums / op.rows)


@routine
def _weighted_features(op: Settings, operands: ndarray, part: int, parts: int, scratch: int) -> None:
    padded = _array(operands[INPUT, 0], (op.in_rows, op.in_columns * op.in_channels), np.uint16)
    parameters = _array(operands[WEIGHTS, 0], (op.in_channels, TAPS, PER_FEATURE), np.float32)
    out = _array(operands[OUT, 0], (op.rows, op.columns, op.channels), np.uint16)
    first, last = _share(op.rows, part, parts)
    for row in range(first, last):
        feature_row(
            padded, parameters, op.stride, row, out[row], _array(scratch + ZEROS_BYTES, (WORK_FLOATS,), np.float32)
        )


@routine
def _scan(op: Settings, operands: ndarray, part: int, parts: int, scratch: int) -> None:
    """OTHER is delta, B and C side by side. WEIGHTS are each direction's step projection, A, D and step bias."""
    length = op.rows
    width = op.channels
    rank = op.rank
    size = op.states
    slots = op.slots
    u = _array(operands[INPUT, 0], (length, slots, width), np.uint16)
    y = _array(operands[OUT, 0], (length, slots, width), np.float32)
    controls = _array(operands[OTHER, 0], (length, op.directions, rank + 2 * size), np.float32)
    weights = _array(operands[WEIGHTS, 0], (op.directions, rank + size + 2, width), np.float32)
    orders = _array(operands[INDICES, 0], (op.directions, length), np.uint32)
    states = _array(operands[SPARE, 0], (-(-length // scan_kernels.CHUNK), size, width), np.float32)
    work = _array(scratch + ZEROS_BYTES, (WORK_FLOATS,), np.float32)
    shared = work[(scan_kernels.OUT + 1) * scan_kernels.PITCH * LANES :]
    first, last = _share(width // LANES, part, parts)
    for k in range(op.directions if first < last else 0):
        own = weights[k]
        slot = k % slots
        scan_kernels.forward_direction(
            u[:, slot], controls[:, k, :rank], own[rank : rank + size], controls[:, k, rank : rank + size],
            controls[:, k, rank + size :], own[rank + size], own[rank + size + 1], own[:rank], True, orders[k],
            range(first * LANES, last * LANES, LANES), k < slots, y[:, slot], states, work, shared,
        )  # fmt: skip


@routine
def _select(op: Settings, operands: ndarray) -> None:
    """The count and the list of the pixels that have a value above the threshold, or touch one that does."""
    x = _place(operands, INPUT)
    rows = op.rows
    columns = op.columns
    chosen = _array(operands[OUT, 0], (1 + rows * columns,), np.int32)
    for pixel in range(rows * columns + 1):
        chosen[pixel] = 0
    for pixel in range(rows * columns):
        for c in range(0, op.channels, LANES):
            value = keep_first(_read(x, pixel * x.pitch + c, op.channels - c), op.channels - c, -np.inf)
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


@routine
def _execute(op: Settings, operands: ndarray, part: int, parts: int, scratch: int) -> None:
    if op.kind == codes.CONVOLVE:
        _convolve(op, operands, part, parts, scratch)
    elif op.kind <= codes.MAX_POOL:
        _slide(op, operands, part, parts, scratch)
    elif op.kind == codes.ELEMENTWISE:
        _elementwise(op, operands, part, parts)
    elif op.kind <= codes.CHANNEL_MAX:
        _over_channels(op, operands, part, parts, scratch)
    elif op.kind == codes.PIXEL_MEAN:
        _pixel_mean(op, operands, part, parts)
    elif op.kind == codes.WEIGHTED_FEATURES:
        _weighted_features(op, operands, part, parts, scratch)
    elif op.kind == codes.SCAN:
        _scan(op, operands, part, parts, scratch)
    elif part == 0:
        _select(op, operands)


@kernel()
def run(settings: ndarray, operands: ndarray, parts: int, scratch: int) -> None:
    """`operands` has a copy for each image. Each image has `parts` threads, which meet after every instruction."""
    together = 1 if parts > 1 else len(settings)
    for first in range(0, len(settings), together):
        for task in prange(len(operands) * parts):
            thread = np.int64(task)
            for index in range(first, first + together):
                own = scratch + thread * SCRATCH_BYTES
                _execute(settings[index], operands[thread // parts, index], thread % parts, parts, own)
