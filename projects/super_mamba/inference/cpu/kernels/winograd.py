"""A 3x3 convolution in float32 by Winograd's method, whose transforms are in `ops/cpu/winograd.py`."""

from typing import Any

import numpy as np
from numpy import ndarray

from ....ops.cpu.simd import LANES, routine
from ....ops.cpu.winograd import IN_SIDE, OUT_SIDE, PLACES, transform_input, transform_output
from ..instructions import BIAS, INPUT, OTHER, OUT, WEIGHTS
from .convolution import finish
from .operands import ZEROS_BYTES, Place, Settings, array_at, place_of, share_of
from .product import BLOCK, TILE, block_product

PATCHES = 2 * TILE  # that meet each block of weights together
MOST_CHANNELS = 512  # of the input, for the scratch memory
_VECTOR = 4 * LANES  # bytes
_TABLE = 8 * PLACES  # bytes for an address of each place


@routine
def _transform_patch(op: Settings, x: Place, top: int, left: int, zeros: int, work: int, places: int, out: int) -> None:
    """Transform all channels of the patch around the outputs at `top` and `left`, to `places` counted from `out`."""
    taps = array_at(work, (IN_SIDE, IN_SIDE), np.int64)
    for down in range(IN_SIDE):
        for across in range(IN_SIDE):
            y = top + down - 1
            z = left + across - 1
            is_inside = 0 <= y < op.rows and 0 <= z < op.columns
            taps[down, across] = x.address + 4 * (y * op.columns + z) * x.pitch if is_inside else zeros
    transform_input(work, 0, places, out, op.in_channels)


@routine
def _finish_patch(
    op: Settings, places: int, sums: int, top: int, left: int, c: int, work: int, out: Place, other: Place
) -> None:
    """Write one vector of channels of a patch's outputs, from its sums at `places` counted from `sums`."""
    targets = array_at(work, (OUT_SIDE, OUT_SIDE), np.int64)
    pixels = array_at(work + _TABLE, (OUT_SIDE**2,), np.int64)
    outputs = work + 2 * _TABLE
    count = 0
    for down in range(OUT_SIDE):
        for across in range(OUT_SIDE):
            is_inside = top + down < op.rows and left + across < op.columns
            # Outputs past the edge all go to the last slot, which is then not needed.
            targets[down, across] = (count if is_inside else OUT_SIDE**2 - 1) * BLOCK * 4
            pixels[count] = (top + down) * op.columns + left + across
            count += is_inside
    transform_output(places, sums, work, outputs, LANES)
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
    input_places = work + 2**12
    sum_places = input_places + _TABLE
    for place in range(PLACES):
        array_at(input_places, (PLACES,), np.int64)[place] = place * input_step
        array_at(sum_places, (PLACES,), np.int64)[place] = place * sum_step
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
            _transform_patch(op, x, top, left, scratch, work, input_places, transformed + i * inputs * 4)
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
                    _finish_patch(op, sum_places, sums + 4 * (i * BLOCK + c - block), top, left, c, work, out, other)
