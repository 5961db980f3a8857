"""The scan's CPU kernels. Arrays are float32 and channels-last, with the width padded to whole vectors.

A task owns one image and a range of channels. It walks its directions one after another and adds them into the same
output, so no two threads write one value and results repeat exactly. Time goes in chunks whose working values fit
the first-level cache.
"""

import numpy as np
from numba import prange
from numpy import ndarray

from ..polynomials import LOG2_E
from .launch import kernel
from .simd import (
    LANES,
    Vector,
    accumulate,
    aligned_zeros,
    broadcast,
    exp2,
    helper,
    load,
    prefetch,
    routine,
    softplus,
    store,
    total,
)

CHUNK = 64
# A task's working values are rows of flat arrays, so that the compiler knows every stride. A row has one entry for
# each step of a chunk, and a spare one that keeps rows out of each other's cache sets.
PITCH = CHUNK + 1
INPUT, STEP, SLOPE, DRIVE, OUT, GRAD, D_DRIVE, D_STEP, DECAY, KEPT = range(10)


@helper
def _get(rows: ndarray, row: int, t: int) -> Vector:
    return load(rows, ((row * PITCH + t) * LANES,))


@helper
def _put(rows: ndarray, row: int, t: int, value: Vector) -> None:
    store(rows, ((row * PITCH + t) * LANES,), value)


@helper
def _add(rows: ndarray, row: int, t: int, value: Vector) -> None:
    _put(rows, row, t, _get(rows, row, t) + value)


@helper
def _control(controls: ndarray, row: int, t: int) -> Vector:
    return broadcast(controls, (row * PITCH + t,))


@helper
def _task(task: int, parts: int, u: ndarray, directions: int) -> tuple[int, int, int, range, range]:
    """A task's image, input slot, part, directions and first channels of its vectors."""
    slots = u.shape[2]
    vectors = u.shape[3] // LANES
    image = task // (parts * slots)
    slot = task // parts % slots
    part = task % parts
    each = directions // slots
    channels = range(vectors * part // parts * LANES, vectors * (part + 1) // parts * LANES, LANES)
    return image, slot, part, range(slot * each, (slot + 1) * each), channels


@helper
def _gather_controls(controls: ndarray, pixels: ndarray, delta: ndarray, B: ndarray, C: ndarray, rank: int) -> None:
    """Rows of scalars that all channels share: the low-rank delta, then B, then C."""
    size = B.shape[1]
    for r in range(rank):
        for t in range(len(pixels)):
            controls[np.uint64(r * PITCH + t)] = delta[pixels[t], r]
    for n in range(size):
        for t in range(len(pixels)):
            controls[np.uint64((rank + n) * PITCH + t)] = B[pixels[t], n]
            controls[np.uint64((rank + size + n) * PITCH + t)] = C[pixels[t], n]


@helper
def _prepare_chunk(
    work: ndarray, controls: ndarray, pixels: ndarray, u: ndarray, delta: ndarray, weight: ndarray, bias: ndarray,
    e: int, use_softplus: bool, with_slope: bool, next_pixels: ndarray, maps: tuple,
) -> None:  # fmt: skip
    """Fill INPUT, STEP, DRIVE (their product) and SLOPE for one vector of channels.

    The hardware does not foresee a walk down columns, so this also prefetches `next_pixels` of the `maps`.
    """
    rank = weight.shape[0]
    for t in range(0, len(pixels), 4):  # four sums at once hide each one's latency
        a = b = c = d = load(bias, (e,))
        for r in range(rank):
            w = load(weight, (r, e))
            a = a + w * _control(controls, r, t)
            b = b + w * _control(controls, r, t + 1)
            c = c + w * _control(controls, r, t + 2)
            d = d + w * _control(controls, r, t + 3)
        _put(work, STEP, t, a)
        _put(work, STEP, t + 1, b)
        _put(work, STEP, t + 2, c)
        _put(work, STEP, t + 3, d)
    for t in range(len(pixels) if rank == 0 else 0):
        _add(work, STEP, t, load(delta, (pixels[t], e)))
    for t in range(len(pixels)):
        if t < len(next_pixels):
            prefetch(maps, (next_pixels[t], e))
        step = _get(work, STEP, t)
        x = load(u, (pixels[t], e))
        _put(work, INPUT, t, x)
        if use_softplus:
            step, slope = softplus(step)
            _put(work, STEP, t, step)
            if with_slope:
                _put(work, SLOPE, t, slope)
        _put(work, DRIVE, t, step * x)


@routine
def forward_direction(
    u: ndarray, delta: ndarray, A: ndarray, B: ndarray, C: ndarray, D: ndarray, bias: ndarray, weight: ndarray,
    use_softplus: bool, order: ndarray, channels: range, first: bool, y: ndarray, states: ndarray,
    work: ndarray, controls: ndarray,
) -> None:  # fmt: skip
    rank = weight.shape[0]
    size = A.shape[0]
    for chunk in range(states.shape[0]):
        pixels = order[chunk * CHUNK : (chunk + 1) * CHUNK]
        steps = len(pixels)
        _gather_controls(controls, pixels, delta, B, C, rank)
        for pixel in order[(chunk + 1) * CHUNK : (chunk + 2) * CHUNK]:
            prefetch((B,), (pixel, 0))  # delta and C lie beside it
        for e in channels:
            _prepare_chunk(
                work, controls, pixels, u, delta, weight, bias, e, use_softplus, False,
                order[(chunk + 1) * CHUNK :], (u, y),
            )  # fmt: skip
            skip = load(D, (e,))
            for n in range(size):
                rate = load(A, (n, e)) * LOG2_E
                h = load(states, (chunk - 1, n, e)) if chunk else skip * 0.0
                if n < size - 1:
                    for t in range(steps):
                        h = exp2(_get(work, STEP, t) * rate) * h + _get(work, DRIVE, t) * _control(
                            controls, rank + n, t
                        )
                        out = h * _control(controls, rank + size + n, t)
                        _put(work, OUT, t, out + _get(work, OUT, t) if n else out)
                else:  # each step waits for the last, which leaves time to finish the output
                    for t in range(steps):
                        h = exp2(_get(work, STEP, t) * rate) * h + _get(work, DRIVE, t) * _control(
                            controls, rank + n, t
                        )
                        out = h * _control(controls, rank + size + n, t) + skip * _get(work, INPUT, t)
                        out = out + _get(work, OUT, t) if n else out
                        store(y, (pixels[t], e), out if first else out + load(y, (pixels[t], e)))
                store(states, (chunk, n, e), h)


@routine
def _backward_direction(
    u: ndarray, delta: ndarray, A: ndarray, B: ndarray, C: ndarray, D: ndarray, bias: ndarray, weight: ndarray,
    use_softplus: bool, order: ndarray, channels: range, first: bool, states: ndarray, grad: ndarray,
    d_u: ndarray, d_delta: ndarray, per_pixel: ndarray, per_channel: ndarray,
    work: ndarray, controls: ndarray, d_controls: ndarray, carried: ndarray,
) -> None:  # fmt: skip
    rank = weight.shape[0]
    size = A.shape[0]
    for chunk in range(states.shape[0] - 1, -1, -1):
        pixels = order[chunk * CHUNK : (chunk + 1) * CHUNK]
        steps = len(pixels)
        _gather_controls(controls, pixels, delta, B, C, rank)
        for pixel in order[max(chunk - 1, 0) * CHUNK : chunk * CHUNK]:
            prefetch((B, per_pixel), (pixel, 0))
        for e in channels:
            _prepare_chunk(
                work, controls, pixels, u, delta, weight, bias, e, use_softplus, True,
                order[max(chunk - 1, 0) * CHUNK :], (u, grad, d_u),
            )  # fmt: skip
            skip = load(D, (e,))
            zero = skip * 0.0
            for t in range(steps):
                _put(work, GRAD, t, load(grad, (pixels[t], e)))
                _put(work, D_DRIVE, t, zero)
                _put(work, D_STEP, t, zero)
            for n in range(size):
                rate = load(A, (n, e))
                row_B = rank + n
                row_C = rank + size + n
                h = load(states, (chunk - 1, n, e)) if chunk else zero
                for t in range(steps):
                    decay = exp2(_get(work, STEP, t) * (rate * LOG2_E))
                    _put(work, DECAY, t, decay)
                    _put(work, KEPT, t, decay * h)
                    h = decay * h + _get(work, DRIVE, t) * _control(controls, row_B, t)
                    _add(d_controls, row_C, t, h * _get(work, GRAD, t))
                d_h = load(carried, (n, e))
                d_rate = zero
                for t in range(steps - 1, -1, -1):
                    d_h += _get(work, GRAD, t) * _control(controls, row_C, t)
                    _add(d_controls, row_B, t, d_h * _get(work, DRIVE, t))
                    _add(work, D_DRIVE, t, d_h * _control(controls, row_B, t))
                    d_exponent = d_h * _get(work, KEPT, t)
                    _add(work, D_STEP, t, d_exponent * rate)
                    d_rate += d_exponent * _get(work, STEP, t)
                    d_h *= _get(work, DECAY, t)
                store(carried, (n, e), d_h)
                accumulate(per_channel, (rank + n, e), d_rate)
            d_skip = d_bias = zero
            for t in range(steps):
                at = (pixels[t], e)
                d_input = _get(work, D_DRIVE, t) * _get(work, STEP, t) + _get(work, GRAD, t) * skip
                store(d_u, at, d_input if first else d_input + load(d_u, at))
                d_raw = _get(work, D_STEP, t) + _get(work, D_DRIVE, t) * _get(work, INPUT, t)
                if use_softplus:
                    d_raw *= _get(work, SLOPE, t)
                _put(work, D_STEP, t, d_raw)
                if rank == 0:
                    store(d_delta, at, d_raw)
                d_skip += _get(work, GRAD, t) * _get(work, INPUT, t)
                d_bias += d_raw
            accumulate(per_channel, (rank + size, e), d_skip)
            accumulate(per_channel, (rank + size + 1, e), d_bias)
            for r in range(rank):
                w = load(weight, (r, e))
                d_w = zero
                d_w_next = zero
                for t in range(steps):  # two sums take turns, to hide each one's latency
                    d_w, d_w_next = d_w_next, d_w + _get(work, D_STEP, t) * _control(controls, r, t)
                    _add(d_controls, r, t, _get(work, D_STEP, t) * w)
                accumulate(per_channel, (r, e), d_w + d_w_next)
        # Adding across lanes is slow, so it happens once for all of the task's channels.
        for t in range(steps):
            for row in range(rank + 2 * size):
                per_pixel[pixels[t], row] = total(_get(d_controls, row, t))
                _put(d_controls, row, t, 0.0)


_INPUTS = "f4[:,:,:,::1], f4[:,:,:,:], f4[:,:,::1], f4[:,:,:,:], f4[:,:,:,:], f4[:,::1], f4[:,::1], f4[:,:,::1], b1"
_WALK = "u4[:,::1], i8"


@kernel(f"void({_INPUTS}, {_WALK}, f4[:,:,:,::1], f4[:,:,:,:,::1])")
def forward(
    u: ndarray, delta: ndarray, A: ndarray, B: ndarray, C: ndarray, D: ndarray, bias: ndarray, weight: ndarray,
    use_softplus: bool, orders: ndarray, parts: int, y: ndarray, states: ndarray,
) -> None:  # fmt: skip
    """The arguments of a `Scan`, with A as [K, N, E]. The channels are split in `parts` tasks."""
    for task in prange(u.shape[0] * u.shape[2] * parts):
        i, slot, _, directions, channels = _task(np.int64(task), parts, u, len(A))
        work = aligned_zeros((OUT + 1) * PITCH)
        controls = np.zeros((weight.shape[1] + 2 * A.shape[1]) * PITCH, np.float32)
        for k in directions:
            forward_direction(
                u[i, :, slot], delta[i, :, k], A[k], B[i, :, k], C[i, :, k], D[k], bias[k], weight[k], use_softplus,
                orders[k % len(orders)], channels, k == directions.start, y[i, :, slot], states[i, k], work, controls,
            )  # fmt: skip


@kernel(
    f"void({_INPUTS}, {_WALK}, f4[:,:,:,:,::1], f4[:,:,:,::1], f4[:,:,:,::1], f4[:,:,:,::1], f4[:,:,:,:,::1], "
    "f4[:,:,:,::1])"
)
def backward(
    u: ndarray, delta: ndarray, A: ndarray, B: ndarray, C: ndarray, D: ndarray, bias: ndarray, weight: ndarray,
    use_softplus: bool, orders: ndarray, parts: int, states: ndarray, grad: ndarray,
    d_u: ndarray, d_delta: ndarray, per_pixel: ndarray, per_channel: ndarray,
) -> None:  # fmt: skip
    """`per_pixel` has a leading axis of parts, and `per_channel`, which starts at zero, one of images."""
    for task in prange(u.shape[0] * u.shape[2] * parts):
        i, slot, part, directions, channels = _task(np.int64(task), parts, u, len(A))
        work = aligned_zeros((KEPT + 1) * PITCH)
        controls = np.zeros(per_pixel.shape[4] * PITCH, np.float32)
        d_controls = aligned_zeros(per_pixel.shape[4] * PITCH)
        for k in directions:
            _backward_direction(
                u[i, :, slot], delta[i, :, k], A[k], B[i, :, k], C[i, :, k], D[k], bias[k], weight[k], use_softplus,
                orders[k % len(orders)], channels, k == directions.start, states[i, k], grad[i, :, slot],
                d_u[i, :, slot], d_delta[i, :, k], per_pixel[part, i, :, k], per_channel[i, k],
                work, controls, d_controls, np.zeros_like(A[k]),
            )  # fmt: skip
