"""A 3x3 convolution by Winograd's F(4x4, 3x3), which takes a quarter of the products. Lavin and Gray, 2016.

Each 6x6 patch of the input is transformed, multiplied with transformed weights at its 36 places, and transformed
back into 4x4 outputs. The transforms magnify rounding errors, so this is for float32 only.
"""

from typing import Any

import numpy as np
from numpy import ndarray

from ....ops.cpu.simd import (
    LANES,
    Vector,
    helper,
    load_first,
    routine,
    store_first,
)
from ..instructions import BIAS, INPUT, OTHER, OUT, WEIGHTS
from .convolution import finish
from .operands import (
    ZEROS_BYTES,
    Place,
    Settings,
    array_at,
    place_of,
    share_of,
)
from .product import BLOCK, TILE, block_product

OUT_SIDE = 4
IN_SIDE = 6
PLACES = IN_SIDE**2
PATCHES = 2 * TILE  # that meet each block of weights together
MOST_CHANNELS = 512  # of the input, for the scratch memory
WEIGHT_TRANSFORM = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_VECTOR = 4 * LANES  # bytes


@helper
def _get(address: int) -> Vector:
    return load_first(address, np.float32, LANES)


@helper
def _put(address: int, value: Vector) -> None:
    store_first(address, np.float32, LANES, value)


@helper
def _transform_input(a: Vector, b: Vector, c: Vector, d: Vector, e: Vector, f: Vector, out: int, step: int) -> None:
    """Write the six transformed values of a row or a column."""
    _put(out, a * 4.0 + (e - c * 5.0))
    _put(out + 5 * step, b * 4.0 + (f - d * 5.0))
    even = e - c * 4.0
    odd = d - b * 4.0
    _put(out + step, even + odd)
    _put(out + 2 * step, even - odd)
    even = e - c
    odd = d - b
    _put(out + 3 * step, even + odd * 2.0)
    _put(out + 4 * step, even - odd * 2.0)


@helper
def _transform_output(at: int, in_step: int, out: int, step: int) -> None:
    """Turn the six sums of a row or a column into four outputs."""
    near_sum = _get(at + in_step) + _get(at + 2 * in_step)
    near_difference = _get(at + in_step) - _get(at + 2 * in_step)
    far_sum = _get(at + 3 * in_step) + _get(at + 4 * in_step)
    far_difference = _get(at + 3 * in_step) - _get(at + 4 * in_step)
    _put(out, _get(at) + near_sum + far_sum)
    _put(out + step, near_difference + far_difference * 2.0)
    _put(out + 2 * step, near_sum + far_sum * 4.0)
    _put(out + 3 * step, near_difference + far_difference * 8.0 + _get(at + 5 * in_step))


@routine
def _transform_patch(op: Settings, x: Place, top: int, left: int, zeros: int, work: int, out: int, step: int) -> None:
    """Transform all channels of the patch around the outputs at `top` and `left`. Its places lie `step` bytes apart."""
    taps = array_at(work + PLACES * _VECTOR, (IN_SIDE, IN_SIDE), np.int64)
    for down in range(IN_SIDE):
        for across in range(IN_SIDE):
            y = top + down - 1
            z = left + across - 1
            is_inside = 0 <= y < op.rows and 0 <= z < op.columns
            taps[down, across] = x.address + 4 * (y * op.columns + z) * x.pitch if is_inside else zeros
    for c in range(0, 4 * op.in_channels, _VECTOR):
        for i in range(IN_SIDE):
            _transform_input(
                _get(taps[i, 0] + c), _get(taps[i, 1] + c), _get(taps[i, 2] + c), _get(taps[i, 3] + c),
                _get(taps[i, 4] + c), _get(taps[i, 5] + c), work + i * _VECTOR, IN_SIDE * _VECTOR,
            )  # fmt: skip
        for i in range(IN_SIDE):
            at = work + i * IN_SIDE * _VECTOR
            _transform_input(
                _get(at), _get(at + _VECTOR), _get(at + 2 * _VECTOR), _get(at + 3 * _VECTOR),
                _get(at + 4 * _VECTOR), _get(at + 5 * _VECTOR), out + i * step + c, IN_SIDE * step,
            )  # fmt: skip


@routine
def _finish_patch(
    op: Settings, sums: int, step: int, top: int, left: int, c: int, work: int, out: Place, other: Place
) -> None:
    """Write one vector of channels of a patch's outputs, from its sums, whose places lie `step` bytes apart."""
    outputs = work + PLACES * _VECTOR
    pixels = array_at(outputs + OUT_SIDE**2 * BLOCK * 4, (OUT_SIDE**2,), np.int64)
    for i in range(IN_SIDE):
        _transform_output(sums + i * step, IN_SIDE * step, work + i * _VECTOR, IN_SIDE * _VECTOR)
    count = 0
    for down in range(min(OUT_SIDE, op.rows - top)):  # a row's outputs past the edge give way to the next row's
        _transform_output(work + down * IN_SIDE * _VECTOR, _VECTOR, outputs + count * BLOCK * 4, BLOCK * 4)
        for across in range(min(OUT_SIDE, op.columns - left)):
            pixels[count] = (top + down) * op.columns + left + across
            count += 1
    finish(op, outputs, pixels[:count], c, out, other)


@routine
def convolve_3x3(op: Settings, operands: ndarray, part: int, parts: int, scratch: int, kind: Any) -> None:
    """At stride 1 with a padding of 1. The input's channels are whole vectors."""
    out = place_of(operands, OUT)
    x = place_of(operands, INPUT)
    other = place_of(operands, OTHER)
    inputs = op.in_channels
    across = -(-op.columns // OUT_SIDE)
    first, last = share_of(-(-op.rows // OUT_SIDE) * across, part, parts)
    # A spare vector after each place keeps the 36 of them out of each other's cache sets.
    input_step = PATCHES * inputs * 4 + _VECTOR
    sum_step = PATCHES * BLOCK * 4 + _VECTOR
    work = scratch + ZEROS_BYTES
    table = work + 2**13
    sums = table + PLACES * PATCHES * 8
    transformed = sums + PLACES * sum_step
    addresses = array_at(table, (PLACES, PATCHES), np.int64)
    for start in range(first, last, PATCHES):
        count = min(PATCHES, last - start)
        for place in range(PLACES if start == first or count < PATCHES else 0):
            for i in range(PATCHES):
                addresses[place, i] = transformed + place * input_step + min(i, count - 1) * inputs * 4
        for i in range(count):
            top = (start + i) // across * OUT_SIDE
            left = (start + i) % across * OUT_SIDE
            _transform_patch(op, x, top, left, scratch, work, transformed + i * inputs * 4, input_step)
        for block in range(0, op.channels, BLOCK):
            for place in range(PLACES):
                weights = operands[WEIGHTS, 0] + (block * PLACES + place * BLOCK) * inputs * 4
                # The transform back adds this one place to every output, with a factor of 1.
                bias = operands[BIAS, 0] + block * 4 if place == IN_SIDE + 1 else scratch
                for i in range(0, count, TILE):
                    own = sums + place * sum_step + i * BLOCK * 4
                    block_product(table + (place * PATCHES + i) * 8, 1, inputs, weights, bias, own, kind)
            for i in range(count):
                top = (start + i) // across * OUT_SIDE
                left = (start + i) % across * OUT_SIDE
                for c in range(block, min(block + BLOCK, op.channels), LANES):
                    _finish_patch(op, sums + 4 * (i * BLOCK + c - block), sum_step, top, left, c, work, out, other)
