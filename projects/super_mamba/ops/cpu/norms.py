"""CPU kernels of batch norm with its activation, and of layer norm. Maps are [rows, width], in whole vectors.

For batch norm a row may hold several pixels, so that any number of channels fills vectors. Its sums are taken in
`PARTS` fixed parts, and so repeat exactly.
"""

import numpy as np
from numba import prange
from numba.extending import register_jitable
from numpy import ndarray

from .launch import kernel
from .simd import LANES, Vector, accumulate, helper, load, routine, sigmoid, splat, store, total, where_less

IDENTITY, RELU, SILU = range(3)
PARTS = 16
# The rows of `table`, which has a column for each of a map's.
MEAN, SCALE, SHIFT, VARIANCE, D_SHIFT, D_SCALE, GRAD_MEAN, GRAD_TILT = range(8)


@helper
def _rows(x: ndarray, part: int) -> range:
    return range(len(x) * part // PARTS, len(x) * (part + 1) // PARTS)


@register_jitable
def _channel_sum(sums: ndarray, kind: int, channel: int, channels: int) -> float:
    result = 0.0
    for part in range(PARTS):
        for column in range(channel, sums.shape[2], channels):
            result += sums[part, kind, column]
    return result


@routine
def _sum_moments(x: ndarray, part: int, table: ndarray, sums: ndarray) -> None:
    for row in _rows(x, part):
        for c in range(0, x.shape[1], LANES):
            value = load(x, (row, c)) - load(table, (MEAN, c))
            accumulate(sums, (part, 0, c), value)
            accumulate(sums, (part, 1, c), value * value)


@routine
def _normalise(x: ndarray, part: int, table: ndarray, activation: int, out: ndarray) -> None:
    for row in _rows(x, part):
        for c in range(0, x.shape[1], LANES):
            z = (load(x, (row, c)) - load(table, (MEAN, c))) * load(table, (SCALE, c)) + load(table, (SHIFT, c))
            if activation:
                z = z * sigmoid(z) if activation == SILU else where_less(z, 0.0, 0.0, z)
            store(out, (row, c), z)


@kernel()
def batch_norm(
    x: ndarray,
    weight: ndarray,
    bias: ndarray,
    epsilon: float,
    activation: int,
    table: ndarray,
    sums: ndarray,
    out: ndarray,
) -> None:
    """`table` starts with the first pixel as MEAN, which keeps the squares small. `sums` is zeros [PARTS, 2, width]."""
    channels = len(weight)
    for part in prange(PARTS):
        _sum_moments(x, np.int64(part), table, sums)
    for channel in range(channels):
        mean = _channel_sum(sums, 0, channel, channels) * channels / x.size
        variance = max(_channel_sum(sums, 1, channel, channels) * channels / x.size - mean * mean, 0.0)
        for column in range(channel, x.shape[1], channels):
            table[MEAN, column] += mean
            table[VARIANCE, column] = variance
            table[SHIFT, column] = bias[channel]
            table[SCALE, column] = weight[channel] / np.sqrt(variance + epsilon)
    for part in prange(PARTS):
        _normalise(x, np.int64(part), table, activation, out)


@helper
def _before_activation(
    x: ndarray, grad: ndarray, row: int, c: int, table: ndarray, activation: int
) -> tuple[Vector, Vector]:
    """The centred input, and the gradient of the norm's own output."""
    centred = load(x, (row, c)) - load(table, (MEAN, c))
    d_out = load(grad, (row, c))
    z = centred * load(table, (SCALE, c)) + load(table, (SHIFT, c))
    if activation == SILU:
        gate = sigmoid(z)
        return centred, d_out * gate * (1.0 + z * (1.0 - gate))
    return centred, where_less(0.0, z, d_out, 0.0) if activation == RELU else d_out


@routine
def _sum_gradients(x: ndarray, grad: ndarray, part: int, table: ndarray, activation: int, sums: ndarray) -> None:
    for row in _rows(x, part):
        for c in range(0, x.shape[1], LANES):
            centred, d_z = _before_activation(x, grad, row, c, table, activation)
            accumulate(sums, (part, 0, c), d_z)
            accumulate(sums, (part, 1, c), d_z * centred)


@routine
def _input_gradients(x: ndarray, grad: ndarray, part: int, table: ndarray, activation: int, d_x: ndarray) -> None:
    for row in _rows(x, part):
        for c in range(0, x.shape[1], LANES):
            centred, d_z = _before_activation(x, grad, row, c, table, activation)
            d_z = d_z - load(table, (GRAD_MEAN, c)) - centred * load(table, (GRAD_TILT, c))
            store(d_x, (row, c), d_z * load(table, (SCALE, c)))


@kernel()
def batch_norm_gradients(
    x: ndarray,
    grad: ndarray,
    channels: int,
    epsilon: float,
    activation: int,
    table: ndarray,
    sums: ndarray,
    d_x: ndarray,
) -> None:
    for part in prange(PARTS):
        _sum_gradients(x, grad, np.int64(part), table, activation, sums)
    for channel in range(channels):
        plain = _channel_sum(sums, 0, channel, channels)
        weighted = _channel_sum(sums, 1, channel, channels)
        variance = table[VARIANCE, channel] + epsilon
        share = channels / x.size
        for column in range(channel, x.shape[1], channels):
            table[D_SHIFT, column] = plain
            table[D_SCALE, column] = weighted / np.sqrt(variance)
            table[GRAD_MEAN, column] = plain * share
            table[GRAD_TILT, column] = weighted * share / variance
    for part in prange(PARTS):
        _input_gradients(x, grad, np.int64(part), table, activation, d_x)


@routine
def _layer_norm_rows(x: ndarray, part: int, epsilon: float, scales: ndarray, out: ndarray) -> None:
    each = np.float32(1 / x.shape[1])
    for row in _rows(x, part):
        sums = squares = splat(0)
        for c in range(0, x.shape[1], LANES):
            sums += load(x, (row, c))
        mean = total(sums) * each
        for c in range(0, x.shape[1], LANES):
            centred = load(x, (row, c)) - mean
            squares += centred * centred
        scale = scales[row] = np.float32(1) / np.sqrt(total(squares) * each + np.float32(epsilon))
        for c in range(0, x.shape[1], LANES):
            store(out, (row, c), (load(x, (row, c)) - mean) * scale)


@kernel()
def layer_norm(x: ndarray, epsilon: float, scales: ndarray, out: ndarray) -> None:
    for part in prange(PARTS):
        _layer_norm_rows(x, np.int64(part), epsilon, scales, out)


@routine
def _layer_norm_gradient_rows(out: ndarray, grad: ndarray, part: int, scales: ndarray, d_x: ndarray) -> None:
    each = np.float32(1 / out.shape[1])
    for row in _rows(out, part):
        plain = weighted = splat(0)
        for c in range(0, out.shape[1], LANES):
            plain = plain + load(grad, (row, c))
            weighted = weighted + load(grad, (row, c)) * load(out, (row, c))
        mean = total(plain) * each
        tilt = total(weighted) * each
        for c in range(0, out.shape[1], LANES):
            store(d_x, (row, c), (load(grad, (row, c)) - mean - load(out, (row, c)) * tilt) * scales[row])


@kernel()
def layer_norm_gradients(out: ndarray, grad: ndarray, scales: ndarray, d_x: ndarray) -> None:
    for part in prange(PARTS):
        _layer_norm_gradient_rows(out, grad, np.int64(part), scales, d_x)
