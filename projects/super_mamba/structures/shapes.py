"""One geometry for upright and oriented boxes, for compiled loops.

A table of shapes is an array [objects, 4] of upright boxes, or [objects, 4, 2] of quads. One shape is a tuple of its
left, top, right and bottom, and an oriented one has its corners as a fifth item. Numba settles each test of `ndim` or
`len` below while it compiles, so upright boxes pay nothing for the other branch.
"""

import numpy as np
from numba import njit
from numpy import ndarray

from ..jit import cached_njit
from .quads import quad_area, quad_around, quad_contains, quad_like, quad_within, shared_quad_area


@njit
def _oriented(corners: tuple) -> tuple:
    a, b, c, d = corners
    x = a.real, b.real, c.real, d.real
    y = a.imag, b.imag, c.imag, d.imag
    return min(x), min(y), max(x), max(y), corners


@njit(inline="always")
def _corner(quads: ndarray, index: int, corner: int) -> complex:
    return complex(quads[index, corner, 0], quads[index, corner, 1])


@njit(forceinline=True)
def shape_at(shapes: ndarray, index: int) -> tuple:
    if shapes.ndim == 2:
        return shapes[index, 0], shapes[index, 1], shapes[index, 2], shapes[index, 3]
    return _oriented(
        (_corner(shapes, index, 0), _corner(shapes, index, 1), _corner(shapes, index, 2), _corner(shapes, index, 3))
    )


@njit(forceinline=True)
def add_shape(shapes: ndarray, index: int, shape: tuple, weight: float) -> None:
    """Add a shape's coordinates, times a weight, to a row of a table."""
    for part in range(4):
        if shapes.ndim == 2:
            shapes[index, part] += weight * shape[part]
        else:
            shapes[index, part, 0] += weight * shape[4][part].real
            shapes[index, part, 1] += weight * shape[4][part].imag


@njit(forceinline=True)
def set_shape(shapes: ndarray, index: int, shape: tuple) -> None:
    shapes[index] = 0
    add_shape(shapes, index, shape, 1.0)


@njit(inline="always")
def _shared_bounds(a: tuple, b: tuple) -> tuple:
    """Give the upright box that two shapes' bounds share. If they are apart, its sides are in reverse order."""
    return max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])


@njit(forceinline=True)
def area(shape: tuple, margin: float = 0.0) -> float:
    """Give a shape's area. `margin` is added to an upright box's width and height."""
    if len(shape) == 4:
        return max(shape[2] - shape[0] + margin, 0) * max(shape[3] - shape[1] + margin, 0)
    return quad_area(shape[4])


@njit(forceinline=True)
def shared_area(a: tuple, b: tuple, margin: float = 0.0) -> float:
    if len(a) == 4:
        return area(_shared_bounds(a, b), margin)
    return shared_quad_area(a[4], b[4]) if area(_shared_bounds(a, b), 0.0) else 0.0


@njit(forceinline=True)
def overlap(a: tuple, b: tuple, of_smaller: bool) -> float:
    """Give the intersection of two shapes over their union (IoU), or over the smaller one (IoS)."""
    shared = shared_area(a, b, 0.0)
    if not shared:
        return 0.0
    return shared / (min(area(a, 0.0), area(b, 0.0)) if of_smaller else area(a, 0.0) + area(b, 0.0) - shared)


@njit(forceinline=True)
def contains(shape: tuple, x: float, y: float) -> bool:
    if len(shape) == 4:
        return shape[0] <= x <= shape[2] and shape[1] <= y <= shape[3]
    return quad_contains(shape[4], complex(x, y))


@njit(forceinline=True)
def within(shape: tuple, window: tuple) -> tuple:
    """Give the box of a shape's part inside an upright window. An oriented one keeps its angle."""
    if len(shape) == 4:
        return _shared_bounds(shape, window)
    is_inside = _shared_bounds(shape, window) == shape[:4]
    return shape if is_inside else _oriented(quad_within(shape[4], window))


@njit(forceinline=True)
def around(a: tuple, b: tuple) -> tuple:
    """Give the box that holds two shapes, at the first one's angle."""
    if len(a) == 4:
        return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])
    return _oriented(quad_around(a[4], b[4]))


@njit(forceinline=True)
def ordered_like(shape: tuple, reference: tuple) -> tuple:
    """Give a shape with its corners in the reference's order, so that the two can be averaged."""
    if len(shape) == 4:
        return shape
    return _oriented(quad_like(shape[4], reference[4]))


@cached_njit(nogil=True)
def all_within(shapes: ndarray, window: tuple) -> ndarray:
    cut = np.empty_like(shapes)
    for index in range(len(shapes)):
        set_shape(cut, index, within(shape_at(shapes, index), window))
    return cut


@cached_njit(nogil=True)
def weighted_sums(shapes: ndarray, weights: ndarray, owners: ndarray, references: ndarray) -> ndarray:
    """Add up the shapes of each owner, which is an index into the table `references`."""
    sums = np.zeros_like(references)
    for index, owner in enumerate(owners):
        add_shape(sums, owner, ordered_like(shape_at(shapes, index), shape_at(references, owner)), weights[index])
    return sums
