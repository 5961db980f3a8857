"""CPU kernels of a dense float32 convolution and its gradients. Maps are [batch, rows, columns, channels].

The output is made in patches, a run of them at a time. Each patch's window of the input becomes a row in one or more
matrices, which are multiplied with the weights. With Winograd's method a patch is 4x4 pixels, and there is a matrix for
each of 36 places. Otherwise a patch is one pixel, and its whole window is one row. Each thread takes whole images.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange
from numba.extending import register_jitable
from numpy import ndarray

from . import winograd
from .launch import kernel
from .matrices import Matrix, multiply
from .simd import LANES, aligned_zeros, helper, load_first, routine, store_first

RUN = 48  # patches
_FLOAT = 4  # bytes
_VECTOR = _FLOAT * LANES


class Grid(NamedTuple):
    """How square windows lie on a map: the first starts `padding` pixels outside it, and the next `stride` further."""

    side: int
    stride: int
    padding: int
    rows: int
    columns: int


class _Run(NamedTuple):
    """The matrices for a run of one map's windows, in one thread's memory. Steps are in bytes."""

    grid: Grid
    is_winograd: bool
    row_step: int
    matrix_step: int
    slots: ndarray  # the address of each part of a window's row, for the first window
    offsets: ndarray  # of a window's pixels, from its first
    pixels: ndarray  # the addresses of the pixels of a window that crosses the map's edge
    outside: ndarray  # stands for the pixels beyond the edge
    memory: ndarray


@helper
def _address(array: ndarray) -> Any:
    return np.int64(array.ctypes.data)


@register_jitable
def _new_run(x: ndarray, grid: Grid, matrices: int) -> _Run:
    pixel_bytes = _FLOAT * x.shape[3]
    taps = np.arange(grid.side**2)
    is_winograd = matrices > 1
    # An odd number of vectors in each step keeps the rows, and the matrices, out of each other's cache sets.
    row_step = (pixel_bytes if is_winograd else pixel_bytes * len(taps)) | _VECTOR
    matrix_step = RUN * row_step | _VECTOR
    memory = aligned_zeros(matrices * matrix_step // _VECTOR)
    slots = _address(memory) + (np.arange(matrices) * matrix_step if is_winograd else taps * pixel_bytes)
    offsets = (taps // grid.side * x.shape[2] + taps % grid.side) * pixel_bytes
    outside = np.zeros(x.shape[3], np.float32)
    return _Run(grid, is_winograd, row_step, matrix_step, slots, offsets, taps, outside, memory)


@helper
def _matrix(run: _Run, index: int, column_step: int) -> Matrix:
    return Matrix(_address(run.memory) + index * run.matrix_step, run.row_step, column_step)


@helper
def _weight_matrix(weights: ndarray, index: int) -> Matrix:
    """Weights are [matrices, vectors of columns, rows, LANES]."""
    return Matrix(_address(weights) + index * weights.strides[0], _VECTOR, weights.strides[1])


@helper
def _locate(x: ndarray, run: _Run, image: int, row: int, column: int) -> tuple[ndarray, int]:
    """Give the addresses of a window's pixels, as a table and a number to add to it."""
    side = run.grid.side
    top = row * run.grid.stride - run.grid.padding
    left = column * run.grid.stride - run.grid.padding
    first = _address(x) + ((image * x.shape[1] + top) * x.shape[2] + left) * _FLOAT * x.shape[3]
    if 0 <= top <= x.shape[1] - side and 0 <= left <= x.shape[2] - side:
        return run.offsets, first
    for down in range(side):
        for across in range(side):
            tap = down * side + across
            is_inside = 0 <= top + down < x.shape[1] and 0 <= left + across < x.shape[2]
            run.pixels[tap] = first + run.offsets[tap] if is_inside else _address(run.outside)
    return run.pixels, 0


@helper
def _copy(
    sources: ndarray, source_offset: int, targets: ndarray, target_offset: int, channels: int, adds: bool
) -> None:
    for c in range(0, _FLOAT * channels, _VECTOR):
        for tap in range(len(sources)):
            value = load_first(sources[tap] + source_offset + c, np.float32, LANES)
            if adds:
                value += load_first(targets[tap] + target_offset + c, np.float32, LANES)
            store_first(targets[tap] + target_offset + c, np.float32, LANES, value)


@routine
def _transfer(x: ndarray, run: _Run, first: int, count: int, writes_map: bool) -> None:
    """Fill the run's rows from a map, or write them to it. The input's windows overlap, so its gradient is added."""
    grid = run.grid
    channels = x.shape[3]
    is_input = grid.side > grid.stride
    line, column = divmod(first, grid.columns)
    image, row = divmod(line, grid.rows)
    run.outside[:] = 0
    for offset in range(0, count * run.row_step, run.row_step):
        if writes_map and is_input and row == column == 0:
            x[image] = 0
        table, start = _locate(x, run, image, row, column)
        pixels = _address(table)
        slots = _address(run.slots)
        if not run.is_winograd:
            if writes_map:
                _copy(run.slots, offset, table, start, channels, is_input)
            else:
                _copy(table, start, run.slots, offset, channels, False)
        elif is_input:
            if writes_map:
                winograd.add_input_gradient(slots, offset, pixels, start, channels)
            else:
                winograd.transform_input(pixels, start, slots, offset, channels)
        elif writes_map:
            winograd.transform_output(slots, offset, pixels, start, channels)
        else:
            winograd.transform_output_gradient(pixels, start, slots, offset, channels)
        column += 1
        if column == grid.columns:
            column = 0
            image, row = divmod(image * grid.rows + row + 1, grid.rows)


@helper
def _share(images: int, grid: Grid, part: int, parts: int) -> tuple[int, int]:
    """Give the first patch of a thread's images, and the one after their last."""
    patches = grid.rows * grid.columns
    return images * part // parts * patches, images * (part + 1) // parts * patches


@register_jitable
def _convolve_part(
    x: ndarray, weights: ndarray, windows: Grid, patches: Grid, part: int, parts: int, out: ndarray
) -> None:
    matrices, _, depth, _ = weights.shape
    channels = out.shape[3]
    inputs = _new_run(x, windows, matrices)
    sums = _new_run(out, patches, matrices)
    start, end = _share(len(x), windows, part, parts)
    for first in range(start, end, RUN):
        count = min(RUN, end - first)
        _transfer(x, inputs, first, count, False)
        for i in range(matrices):
            rows = _matrix(inputs, i, _FLOAT)
            multiply(rows, _weight_matrix(weights, i), _matrix(sums, i, _VECTOR), count, depth, channels, False)
        _transfer(out, sums, first, count, True)


@kernel()
def convolve(x: ndarray, weights: ndarray, windows: Grid, patches: Grid, parts: int, out: ndarray) -> None:
    """`windows` lie on the input, and `patches` on the output."""
    for part in prange(parts):
        _convolve_part(x, weights, windows, patches, np.int64(part), parts, out)


@register_jitable
def _gradients_part(
    x: ndarray,
    transposed: ndarray,
    grad: ndarray,
    windows: Grid,
    patches: Grid,
    part: int,
    parts: int,
    d_x: ndarray,
    d_weights: ndarray,
) -> None:
    matrices, _, depth, _ = d_weights.shape
    channels = grad.shape[3]
    inputs = _new_run(x, windows, matrices)
    d_sums = _new_run(grad, patches, matrices)
    start, end = _share(len(x), windows, part, parts)
    for first in range(start, end, RUN):
        count = min(RUN, end - first)
        _transfer(x, inputs, first, count, False)
        _transfer(grad, d_sums, first, count, False)
        for i in range(matrices):
            rows = _matrix(inputs, i, _VECTOR)
            as_columns = Matrix(rows.address, _FLOAT, rows.row_step)
            d_matrix = _weight_matrix(d_weights, i)
            multiply(as_columns, _matrix(d_sums, i, _VECTOR), d_matrix, depth, count, channels, first > start)
            # The inputs have been used, so their gradients take their place.
            multiply(_matrix(d_sums, i, _FLOAT), _weight_matrix(transposed, i), rows, count, channels, depth, False)
        _transfer(d_x, inputs, first, count, True)


@kernel()
def convolution_gradients(
    x: ndarray, transposed: ndarray, grad: ndarray, windows: Grid, patches: Grid, d_x: ndarray, d_weights: ndarray
) -> None:
    """Each thread sums its images' gradients of the weights in its own part of `d_weights`."""
    for part in prange(len(d_weights)):
        _gradients_part(x, transposed, grad, windows, patches, np.int64(part), len(d_weights), d_x, d_weights[part])
