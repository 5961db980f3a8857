"""The scan's CPU kernels. Arrays are float32 and channels-last, with the width padded to whole vectors.

A task owns one image and a range of channels. It walks its directions one after another and adds them into the same
output, so no two threads write one value and results repeat exactly. Time goes in chunks whose working values fit
the first-level cache.
"""

import numpy as np
from numba import njit, prange
from numpy import ndarray

from ..simd import LANES, LOG2_E, accumulate, broadcast, exp2, helper, load, prefetch, softplus, store, total

CHUNK = 64
# The rows of a task's scratch array, each [CHUNK, LANES].
STEP, SLOPE, DRIVE, OUT, GRAD, D_DRIVE, D_STEP, DECAY, KEPT = range(9)


@helper
def _task(task: int, parts: int, u: ndarray, directions: int) -> tuple[int, int, int, range, range]:
    """A task's image, input slot, part, directions and first channels of its vectors."""
    slots, vectors = u.shape[2], u.shape[3] // LANES
    image, slot, part = task // (parts * slots), task // parts % slots, task % parts
    each = directions // slots
    channels = range(vectors * part // parts * LANES, vectors * (part + 1) // parts * LANES, LANES)
    return image, slot, part, range(slot * each, (slot + 1) * each), channels


@helper
def _prepare_chunk(
    scratch: ndarray, pixels: ndarray, u: ndarray, delta: ndarray, weight: ndarray, bias: ndarray, e: int,
    use_softplus: bool, with_slope: bool,
) -> None:  # fmt: skip
    """Fill STEP, DRIVE (step times input) and SLOPE for one direction's [L, *] arrays."""
    rank = weight.shape[0]
    for t in range(len(pixels)):
        raw = load(bias, (e,))
        if rank == 0:
            raw += load(delta, (pixels[t], e))
        for r in range(rank):
            raw += broadcast(delta, (pixels[t], r)) * load(weight, (r, e))
        store(scratch, (STEP, t, 0), raw)
        store(scratch, (DRIVE, t, 0), load(u, (pixels[t], e)))
    for t in range(len(pixels)):
        step = load(scratch, (STEP, t, 0))
        if use_softplus:
            step, slope = softplus(step)
            store(scratch, (STEP, t, 0), step)
            if with_slope:
                store(scratch, (SLOPE, t, 0), slope)
        store(scratch, (DRIVE, t, 0), step * load(scratch, (DRIVE, t, 0)))


@njit(_nrt=False, error_model="numpy")
def _forward_direction(
    u: ndarray, delta: ndarray, A: ndarray, B: ndarray, C: ndarray, D: ndarray, bias: ndarray, weight: ndarray,
    use_softplus: bool, order: ndarray, channels: range, first: bool, y: ndarray, states: ndarray, scratch: ndarray,
) -> None:  # fmt: skip
    for chunk in range(states.shape[0]):
        pixels = order[chunk * CHUNK : (chunk + 1) * CHUNK]
        for e in channels:
            _prepare_chunk(scratch, pixels, u, delta, weight, bias, e, use_softplus, False)
            for t in range(len(pixels)):
                skip = load(D, (e,)) * load(u, (pixels[t], e))
                store(scratch, (OUT, t, 0), skip if first else skip + load(y, (pixels[t], e)))
            for n in range(A.shape[0]):
                rate = load(A, (n, e)) * LOG2_E
                h = load(states, (chunk - 1, n, e)) if chunk else rate * 0.0
                for t in range(len(pixels)):
                    if n == 0:  # the hardware does not foresee a walk down columns
                        ahead = order[min((chunk + 1) * CHUNK + t, len(order) - 1)]
                        prefetch(u, (ahead, e))
                        prefetch(y, (ahead, e))
                        prefetch(B, (ahead, 0))
                    drive = load(scratch, (DRIVE, t, 0)) * broadcast(B, (pixels[t], n))
                    h = exp2(load(scratch, (STEP, t, 0)) * rate) * h + drive
                    accumulate(scratch, (OUT, t, 0), h * broadcast(C, (pixels[t], n)))
                store(states, (chunk, n, e), h)
            for t in range(len(pixels)):
                store(y, (pixels[t], e), load(scratch, (OUT, t, 0)))


@njit(_nrt=False, error_model="numpy")
def _backward_direction(
    u: ndarray, delta: ndarray, A: ndarray, B: ndarray, C: ndarray, D: ndarray, bias: ndarray, weight: ndarray,
    use_softplus: bool, order: ndarray, channels: range, first: bool, states: ndarray, grad: ndarray,
    d_u: ndarray, d_delta: ndarray, per_pixel: ndarray, per_channel: ndarray,
    scratch: ndarray, lane_sums: ndarray, carried: ndarray,
) -> None:  # fmt: skip
    rank, size = weight.shape[0], A.shape[0]
    for chunk in range(states.shape[0] - 1, -1, -1):
        pixels = order[chunk * CHUNK : (chunk + 1) * CHUNK]
        steps = len(pixels)
        for e in channels:
            _prepare_chunk(scratch, pixels, u, delta, weight, bias, e, use_softplus, True)
            zero = load(D, (e,)) * 0.0
            for t in range(steps):
                store(scratch, (GRAD, t, 0), load(grad, (pixels[t], e)))
                store(scratch, (D_DRIVE, t, 0), zero)
                store(scratch, (D_STEP, t, 0), zero)
            for n in range(size):
                rate = load(A, (n, e))
                h = load(states, (chunk - 1, n, e)) if chunk else zero
                for t in range(steps):
                    if n == 0:
                        ahead = order[max((chunk - 1) * CHUNK + t, 0)]
                        prefetch(u, (ahead, e))
                        prefetch(grad, (ahead, e))
                        prefetch(d_u, (ahead, e))
                        prefetch(B, (ahead, 0))
                        prefetch(per_pixel, (ahead, 0))
                    decay = exp2(load(scratch, (STEP, t, 0)) * (rate * LOG2_E))
                    store(scratch, (DECAY, t, 0), decay)
                    store(scratch, (KEPT, t, 0), decay * h)
                    h = decay * h + load(scratch, (DRIVE, t, 0)) * broadcast(B, (pixels[t], n))
                    accumulate(lane_sums, (rank + size + n, t, 0), h * load(scratch, (GRAD, t, 0)))
                d_h, d_rate = load(carried, (n, e)), zero
                for t in range(steps - 1, -1, -1):
                    d_h += load(scratch, (GRAD, t, 0)) * broadcast(C, (pixels[t], n))
                    accumulate(lane_sums, (rank + n, t, 0), d_h * load(scratch, (DRIVE, t, 0)))
                    accumulate(scratch, (D_DRIVE, t, 0), d_h * broadcast(B, (pixels[t], n)))
                    d_exponent = d_h * load(scratch, (KEPT, t, 0))
                    accumulate(scratch, (D_STEP, t, 0), d_exponent * rate)
                    d_rate += d_exponent * load(scratch, (STEP, t, 0))
                    d_h *= load(scratch, (DECAY, t, 0))
                store(carried, (n, e), d_h)
                accumulate(per_channel, (rank + n, e), d_rate)
            d_skip, d_bias = zero, zero
            for t in range(steps):
                at = (pixels[t], e)
                d_drive, d_y = load(scratch, (D_DRIVE, t, 0)), load(scratch, (GRAD, t, 0))
                d_input = d_drive * load(scratch, (STEP, t, 0)) + d_y * load(D, (e,))
                store(d_u, at, d_input if first else d_input + load(d_u, at))
                d_raw = load(scratch, (D_STEP, t, 0)) + d_drive * load(u, at)
                if use_softplus:
                    d_raw *= load(scratch, (SLOPE, t, 0))
                store(scratch, (D_STEP, t, 0), d_raw)
                if rank == 0:
                    store(d_delta, at, d_raw)
                d_skip += d_y * load(u, at)
                d_bias += d_raw
            accumulate(per_channel, (rank + size, e), d_skip)
            accumulate(per_channel, (rank + size + 1, e), d_bias)
            for r in range(rank):
                d_weight = zero
                for t in range(steps):
                    d_raw = load(scratch, (D_STEP, t, 0))
                    d_weight += d_raw * broadcast(delta, (pixels[t], r))
                    accumulate(lane_sums, (r, t, 0), d_raw * load(weight, (r, e)))
                accumulate(per_channel, (r, e), d_weight)
        # Adding across lanes is slow, so it happens once for all of the task's channels.
        for t in range(steps):
            for column in range(rank + 2 * size):
                per_pixel[pixels[t], column] = total(load(lane_sums, (column, t, 0)))
                store(lane_sums, (column, t, 0), 0.0)


@njit
def _aligned_zeros(rows: int, columns: int) -> ndarray:
    """[rows, columns, LANES] with each vector on a cache line of its own."""
    memory = np.zeros((rows * columns + 1) * LANES, np.float32)
    start = -(np.int64(memory.ctypes.data) // 4) % LANES
    return memory[start : start + rows * columns * LANES].reshape(rows, columns, LANES)


_INPUTS = "f4[:,:,:,::1], f4[:,:,:,:], f4[:,:,::1], f4[:,:,:,:], f4[:,:,:,:], f4[:,::1], f4[:,::1], f4[:,:,::1], b1"
_WALK = "u4[:,::1], i8"


@njit(f"void({_INPUTS}, {_WALK}, f4[:,:,:,::1], f4[:,:,:,:,::1])", parallel=True, cache=True)
def forward(
    u: ndarray, delta: ndarray, A: ndarray, B: ndarray, C: ndarray, D: ndarray, bias: ndarray, weight: ndarray,
    use_softplus: bool, orders: ndarray, parts: int, y: ndarray, states: ndarray,
) -> None:  # fmt: skip
    """The arguments of a `Scan`, with A as [K, N, E]. The channels are split in `parts` tasks."""
    for task in prange(u.shape[0] * u.shape[2] * parts):
        i, slot, _, directions, channels = _task(np.int64(task), parts, u, len(A))
        scratch = _aligned_zeros(OUT + 1, CHUNK + 1)
        for k in directions:
            _forward_direction(
                u[i, :, slot], delta[i, :, k], A[k], B[i, :, k], C[i, :, k], D[k], bias[k], weight[k], use_softplus,
                orders[k % len(orders)], channels, k == directions.start, y[i, :, slot], states[i, k], scratch,
            )  # fmt: skip


@njit(
    f"void({_INPUTS}, {_WALK}, f4[:,:,:,:,::1], f4[:,:,:,::1], f4[:,:,:,::1], f4[:,:,:,::1], f4[:,:,:,:,::1], "
    "f4[:,:,:,::1])",
    parallel=True,
    cache=True,
)
def backward(
    u: ndarray, delta: ndarray, A: ndarray, B: ndarray, C: ndarray, D: ndarray, bias: ndarray, weight: ndarray,
    use_softplus: bool, orders: ndarray, parts: int, states: ndarray, grad: ndarray,
    d_u: ndarray, d_delta: ndarray, per_pixel: ndarray, per_channel: ndarray,
) -> None:  # fmt: skip
    """`per_pixel` has a leading axis of parts, and `per_channel`, which starts at zero, one of images."""
    for task in prange(u.shape[0] * u.shape[2] * parts):
        i, slot, part, directions, channels = _task(np.int64(task), parts, u, len(A))
        # One spare column keeps the rows from falling in the same cache sets.
        scratch = _aligned_zeros(KEPT + 1, CHUNK + 1)
        lane_sums = _aligned_zeros(per_pixel.shape[4], CHUNK + 1)
        for k in directions:
            _backward_direction(
                u[i, :, slot], delta[i, :, k], A[k], B[i, :, k], C[i, :, k], D[k], bias[k], weight[k], use_softplus,
                orders[k % len(orders)], channels, k == directions.start, states[i, k], grad[i, :, slot],
                d_u[i, :, slot], d_delta[i, :, k], per_pixel[part, i, :, k], per_channel[i, k],
                scratch, lane_sums, np.zeros_like(A[k]),
            )  # fmt: skip
