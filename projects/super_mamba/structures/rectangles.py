"""Oriented boxes in their two forms, and the way from each to the other.

A quad is four corners [4, 2], clockwise on the screen. A rectangle is five numbers, as in MMRotate: the centre's x and
y, a width, a height, and the angle of the width's side in radians, clockwise on the screen from the x axis.
"""

import numpy as np
import shapely
from numpy import ndarray

_CORNER_SIGNS = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])


def _as_complex(points: ndarray) -> ndarray:
    return points[..., 0] + 1j * points[..., 1]


def _cross(first: ndarray, second: ndarray) -> ndarray:
    return (first.conj() * second).imag


def upright_bounds(quads: ndarray) -> ndarray:
    """Give each quad's left, top, right and bottom."""
    a, b, c, d = quads.transpose(1, 0, 2)  # NumPy is slow to reduce so short an axis
    return np.hstack([np.minimum(np.minimum(a, b), np.minimum(c, d)), np.maximum(np.maximum(a, b), np.maximum(c, d))])


def signed_areas(quads: ndarray) -> ndarray:
    """Give each quad's area, which is negative if its corners run anticlockwise on the screen."""
    a, b, c, d = _as_complex(quads).T
    return _cross(c - a, d - b) / 2


def is_simple(quads: ndarray) -> ndarray:
    """Tell the quads that have an area and do not cross themselves. One of their diagonals lies inside them."""
    a, b, c, d = _as_complex(quads).T
    first_is_inside = _cross(b - a, c - a) * _cross(c - a, d - a) > 0
    second_is_inside = _cross(c - b, d - b) * _cross(d - b, a - b) > 0
    return first_is_inside | second_is_inside


def to_quads(rectangles: ndarray) -> ndarray:
    x, y, width, height, angle = rectangles.T[..., None]
    offsets = (_CORNER_SIGNS.real * width + 1j * _CORNER_SIGNS.imag * height) / 2
    corners = x + 1j * y + offsets * np.exp(1j * angle)
    return np.stack([corners.real, corners.imag], -1)


def to_rectangles(quads: ndarray) -> ndarray:
    """Give rectangles whose width is the longer side, at angles from -pi/2 to pi/2.

    A quad that is not quite a rectangle keeps its centre and its area.
    """
    a, b, c, d = _as_complex(quads).T
    across = (b - a + c - d) / 2
    down = (d - a + c - b) / 2
    longer = np.where(abs(across) >= abs(down), across, down)
    height = abs(_cross(across, down)) / abs(longer).clip(min=1e-12)
    centre = (a + b + c + d) / 4
    angle = (np.angle(longer) + np.pi / 2) % np.pi - np.pi / 2
    return np.column_stack([centre.real, centre.imag, abs(longer), height, angle])


def smallest_rectangles(points: ndarray, owners: ndarray) -> ndarray:
    """Give the quad of least area around each group of two or more points. Points in a line give one with no area.

    `owners` has each point's group, counted from 0 and in order.
    """
    envelopes = shapely.oriented_envelope(shapely.linestrings(points, indices=owners))
    counts = shapely.get_num_coordinates(envelopes)
    corners = (counts.cumsum() - counts)[:, None] + np.arange(4).clip(max=counts[:, None] - 1)
    quads = shapely.get_coordinates(envelopes)[corners]
    return np.where(signed_areas(quads)[:, None, None] < 0, quads[:, ::-1], quads)
