"""Copies, sums, products and activations, with broadcasting."""

from typing import Any

import numpy as np
from numpy import ndarray

from ....ops.cpu.simd import (
    LANES,
    Vector,
    first_lane,
    helper,
    load_first,
    routine,
    store_first,
)
from ..instructions import INPUT, OTHER, OUT
from .operands import (
    Place,
    Settings,
    activated,
    combined,
    place_of,
    read,
    share_of,
    write,
)


@helper
def _read_or_repeat(place: Place, index: int, c: int, count: int) -> Vector:
    return read(place, index + c, count) if place.step else first_lane(read(place, index, 1))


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
                    value = combined(value, second, combine, factor)
                write(out, row * out.row_pitch + column * out.pitch + c, channels - c, activated(value, activation))


@routine
def elementwise(op: Settings, operands: ndarray, part: int, parts: int, scratch: int, kind: Any) -> None:
    """The activation comes after OTHER is combined."""
    out = place_of(operands, OUT)
    x = place_of(operands, INPUT)
    other = place_of(operands, OTHER)
    first, last = share_of(op.rows, part, parts)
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
