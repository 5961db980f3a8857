"""The scan and RFAConv, on the kernels that training uses."""

from typing import Any

import numpy as np
from numpy import ndarray

from ....ops.cpu import scan as scan_kernels
from ....ops.cpu.receptive_field import PER_FEATURE, TAPS, feature_row
from ....ops.cpu.simd import (
    LANES,
    routine,
)
from ..instructions import INDICES, INPUT, OTHER, OUT, SPARE, WEIGHTS
from .operands import (
    WORK_FLOATS,
    ZEROS_BYTES,
    Settings,
    array_at,
    share_of,
)


@routine
def weighted_features(op: Settings, operands: ndarray, part: int, parts: int, scratch: int, kind: Any) -> None:
    padded = array_at(operands[INPUT, 0], (op.in_rows, op.in_columns * op.in_channels), kind)
    parameters = array_at(operands[WEIGHTS, 0], (op.in_channels, TAPS, PER_FEATURE), np.float32)
    out = array_at(operands[OUT, 0], (op.rows, op.columns, op.channels), kind)
    first, last = share_of(op.rows, part, parts)
    for row in range(first, last):
        feature_row(
            padded, parameters, op.stride, row, out[row], array_at(scratch + ZEROS_BYTES, (WORK_FLOATS,), np.float32)
        )


@routine
def scan(op: Settings, operands: ndarray, part: int, parts: int, scratch: int, kind: Any) -> None:
    """OTHER is delta, B and C side by side. WEIGHTS are each direction's step projection, A, D and step bias."""
    length = op.rows
    width = op.channels
    rank = op.rank
    size = op.states
    slots = op.slots
    u = array_at(operands[INPUT, 0], (length, slots, width), kind)
    y = array_at(operands[OUT, 0], (length, slots, width), np.float32)
    controls = array_at(operands[OTHER, 0], (length, op.directions, rank + 2 * size), np.float32)
    weights = array_at(operands[WEIGHTS, 0], (op.directions, rank + size + 2, width), np.float32)
    orders = array_at(operands[INDICES, 0], (op.directions, length), np.uint32)
    states = array_at(operands[SPARE, 0], (-(-length // scan_kernels.CHUNK), size, width), np.float32)
    work = array_at(scratch + ZEROS_BYTES, (WORK_FLOATS,), np.float32)
    shared = work[(scan_kernels.OUT + 1) * scan_kernels.PITCH * LANES :]
    first, last = share_of(width // LANES, part, parts)
    for k in range(op.directions if first < last else 0):
        own = weights[k]
        slot = k % slots
        scan_kernels.forward_direction(
            u[:, slot], controls[:, k, :rank], own[rank : rank + size], controls[:, k, rank : rank + size],
            controls[:, k, rank + size :], own[rank + size], own[rank + size + 1], own[:rank], True, orders[k],
            range(first * LANES, last * LANES, LANES), k < slots, y[:, slot], states, work, shared,
        )  # fmt: skip
