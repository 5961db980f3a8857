"""RFAConv's CPU kernels. A stem has too few channels to fill a vector, so the lanes here are 16 pixels of a row.

`padded` is an image [rows, columns * channels]. `parameters` is [channels, 9, 11]: for each feature, its filter, its
bias and its attention weight. Working arrays are flat, with one vector for each entry.
"""

import numpy as np
from numba import prange
from numba.extending import register_jitable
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
    routine,
    splat,
    store,
    total,
    transpose,
    where_less,
)

TAPS = 9
BIAS = 9
ATTENTION = 10
PER_FEATURE = 11


@helper
def _get(vectors: ndarray, entry: int) -> Vector:
    return load(vectors, (entry * LANES,))


@helper
def _put(vectors: ndarray, entry: int, value: Vector) -> None:
    store(vectors, (entry * LANES,), value)


@helper
def row_entries(channels: int) -> int:
    """The entries that one row of a window takes: three pixels, in whole blocks of 16."""
    return -(-3 * channels // LANES) * LANES


@helper
def _tap(channels: int, channel: int, tap: int) -> int:
    return tap // 3 * row_entries(channels) + tap % 3 * channels + channel


@helper
def _window(windows: ndarray, channels: int, c: int) -> tuple:
    top = c
    middle = c + row_entries(channels)
    bottom = c + 2 * row_entries(channels)
    return (
        _get(windows, top), _get(windows, top + channels), _get(windows, top + 2 * channels),
        _get(windows, middle), _get(windows, middle + channels), _get(windows, middle + 2 * channels),
        _get(windows, bottom), _get(windows, bottom + channels), _get(windows, bottom + 2 * channels),
    )  # fmt: skip


@routine
def _gather(row: ndarray, start: int, pitch: int, count: int, vectors: ndarray, first: int, entries: int) -> None:
    """Lane p of entry `first + e` becomes `row[start + p * pitch + e]`, or 0 from lane `count` on."""
    for block in range(0, entries, LANES):
        for p in range(LANES):
            _put(vectors, first + block + p, load(row, (start + p * pitch + block,)) if p < count else splat(0))
        transpose(vectors, ((first + block) * LANES,))


@helper
def _gather_windows(padded: ndarray, stride: int, channels: int, y: int, x: int, count: int, windows: ndarray) -> None:
    entries = row_entries(channels)
    pitch = stride * channels
    for row in range(3):
        _gather(padded[y * stride + row], x * pitch, pitch, count, windows, row * entries, entries)


@routine
def _scatter_windows(
    d_padded: ndarray, stride: int, channels: int, y: int, x: int, count: int, d_windows: ndarray
) -> None:
    """Add the windows' gradients to their pixels, and clear them."""
    for row in range(3):
        for block in range(0, row_entries(channels), LANES):
            first = row * row_entries(channels) + block
            transpose(d_windows, (first * LANES,))
            for p in range(LANES):
                if p < count:
                    accumulate(
                        d_padded, (y * stride + row, (x + p) * stride * channels + block), _get(d_windows, first + p)
                    )
                _put(d_windows, first + p, 0.0)


@helper
def _mean(w: tuple) -> Vector:
    return (w[0] + w[1] + w[2] + (w[3] + w[4] + w[5]) + (w[6] + w[7] + w[8])) * (1 / TAPS)


@helper
def _filtered(w: tuple, parameters: ndarray, j: int) -> Vector:
    p = parameters[j]
    top = w[0] * p[0] + w[1] * p[1] + w[2] * p[2] + w[3] * p[3] + w[4] * p[4]
    return top + (w[5] * p[5] + p[BIAS] + w[6] * p[6] + w[7] * p[7] + w[8] * p[8])


@helper
def _attend(mean: Vector, parameters: ndarray, weights: ndarray, first: int, step: int) -> Vector:
    """Put the softmax's terms at entries `first`, `first + step`..., and give the factor that normalises them."""
    low = high = parameters[0, ATTENTION]
    for j in range(1, TAPS):
        low = min(low, parameters[j, ATTENTION])
        high = max(high, parameters[j, ATTENTION])
    scaled = mean * LOG2_E
    largest = scaled * where_less(mean, 0.0, low, high)
    summed = splat(0)
    for j in range(TAPS):
        term = exp2(scaled * broadcast(parameters, (j, ATTENTION)) - largest)
        _put(weights, first + j * step, term)
        summed += term
    return 1.0 / summed


@routine
def feature_row(padded: ndarray, parameters: ndarray, stride: int, y: int, out: ndarray, work: ndarray) -> None:
    """Row `y` of the features, [columns, 9 * channels in whole vectors]. `work` needs 6 * row_entries vectors."""
    channels = len(parameters)
    columns, width = out.shape
    first = 3 * row_entries(channels)
    for x in range(0, columns, LANES):
        count = min(LANES, columns - x)
        _gather_windows(padded, stride, channels, y, x, count, work)
        for c in range(channels):
            window = _window(work, channels, c)
            share = _attend(_mean(window), parameters[c], work, first + c, channels)
            for j in range(TAPS):
                feature = _filtered(window, parameters[c], j)
                entry = first + j * channels + c
                _put(work, entry, where_less(feature, 0.0, 0.0, feature) * share * _get(work, entry))
        for entry in range(TAPS * channels, width):
            _put(work, first + entry, 0.0)
        for block in range(0, width, LANES):
            transpose(work, ((first + block) * LANES,))
            for p in range(count):
                store(out, (x + p, block), _get(work, first + block + p))


@kernel()
def features(padded: ndarray, parameters: ndarray, stride: int, out: ndarray) -> None:
    rows = out.shape[1]
    for task in prange(len(out) * rows):
        image, y = divmod(np.int64(task), rows)
        feature_row(
            padded[image], parameters, stride, y, out[image, y], aligned_zeros(6 * row_entries(len(parameters)))
        )


@register_jitable(error_model="numpy")
def _image_gradients(
    padded: ndarray, parameters: ndarray, stride: int, grad: ndarray, d_padded: ndarray, d_parameters: ndarray
) -> None:
    channels = len(parameters)
    rows, columns, width = grad.shape
    windows = aligned_zeros(3 * row_entries(channels))
    d_windows = aligned_zeros(3 * row_entries(channels))
    grads = aligned_zeros(width)
    work = aligned_zeros(3 * TAPS)
    sums = aligned_zeros(parameters.size)
    for y in range(rows):
        for x in range(0, columns, LANES):
            count = min(LANES, columns - x)
            _gather_windows(padded, stride, channels, y, x, count, windows)
            _gather(grad[y].reshape(-1), x * width, width, count, grads, 0, width)
            for c in range(channels):
                window = _window(windows, channels, c)
                own = parameters[c]
                mean = _mean(window)
                expected = splat(0)
                d_mean = splat(0)
                share = _attend(mean, own, work, 0, 1)
                for j in range(TAPS):
                    feature = _filtered(window, own, j)
                    at = (c * TAPS + j) * PER_FEATURE
                    d_feature = where_less(0.0, feature, _get(grads, j * channels + c) * _get(work, j) * share, 0.0)
                    _put(work, TAPS + j, d_feature)
                    _put(work, 2 * TAPS + j, d_feature * feature)
                    expected += d_feature * feature
                    accumulate(sums, ((at + BIAS) * LANES,), d_feature)
                    for tap in range(TAPS):
                        accumulate(sums, ((at + tap) * LANES,), d_feature * window[tap])
                for j in range(TAPS):
                    d_logit = _get(work, 2 * TAPS + j) - _get(work, j) * share * expected
                    accumulate(sums, (((c * TAPS + j) * PER_FEATURE + ATTENTION) * LANES,), d_logit * mean)
                    d_mean += d_logit * own[j, ATTENTION]
                for tap in range(TAPS if d_padded.size else 0):
                    d_tap = d_mean * (1 / TAPS)
                    for j in range(TAPS):
                        d_tap += _get(work, TAPS + j) * own[j, tap]
                    _put(d_windows, _tap(channels, c, tap), d_tap)
            if d_padded.size:
                _scatter_windows(d_padded, stride, channels, y, x, count, d_windows)
    for entry in range(parameters.size):
        d_parameters[entry] = total(_get(sums, entry))


@kernel()
def feature_gradients(
    padded: ndarray, parameters: ndarray, stride: int, grad: ndarray, d_padded: ndarray, d_parameters: ndarray
) -> None:
    """`d_padded` starts at zero, or has no rows if it is not wanted. `d_parameters` has a flat row for each image."""
    for image in prange(len(grad)):
        _image_gradients(padded[image], parameters, stride, grad[image], d_padded[image], d_parameters[image])


@register_jitable(error_model="numpy")
def _image_moments(padded: ndarray, stride: int, rows: int, columns: int, out: ndarray) -> None:
    channels = len(out)
    windows = aligned_zeros(3 * row_entries(channels))
    sums = aligned_zeros(out.size)
    for y in range(rows):
        for x in range(0, columns, LANES):
            _gather_windows(padded, stride, channels, y, x, min(LANES, columns - x), windows)
            for c in range(channels):
                window = _window(windows, channels, c)
                for a in range(TAPS):
                    at = (c * TAPS + a) * (TAPS + 1)
                    accumulate(sums, ((at + TAPS) * LANES,), window[a])
                    for b in range(TAPS):
                        accumulate(sums, ((at + b) * LANES,), window[a] * window[b])
    flat = out.reshape(-1)
    for entry in range(out.size):
        flat[entry] = total(_get(sums, entry))


@kernel()
def moments(padded: ndarray, stride: int, rows: int, columns: int, out: ndarray) -> None:
    """[images, channels, 9, 10]: the sums of each tap's products with all nine, and of the tap itself."""
    for image in prange(len(out)):
        _image_moments(padded[image], stride, rows, columns, out[image])


@register_jitable(error_model="numpy")
def _image_moment_gradients(
    padded: ndarray, stride: int, rows: int, columns: int, slopes: ndarray, d_padded: ndarray
) -> None:
    channels = len(slopes)
    windows = aligned_zeros(3 * row_entries(channels))
    d_windows = aligned_zeros(3 * row_entries(channels))
    for y in range(rows):
        for x in range(0, columns, LANES):
            count = min(LANES, columns - x)
            _gather_windows(padded, stride, channels, y, x, count, windows)
            for c in range(channels):
                window = _window(windows, channels, c)
                for tap in range(TAPS):
                    _put(d_windows, _tap(channels, c, tap), _filtered(window, slopes[c], tap))
            _scatter_windows(d_padded, stride, channels, y, x, count, d_windows)


@kernel()
def moment_gradients(padded: ndarray, stride: int, rows: int, columns: int, slopes: ndarray, d_padded: ndarray) -> None:
    """Each tap's gradient is a filter and a bias on its window, which `slopes` [channels, 9, 10] holds."""
    for image in prange(len(padded)):
        _image_moment_gradients(padded[image], stride, rows, columns, slopes, d_padded[image])
