"""Exact geometry of quadrilaterals, for compiled loops. Corners are a tuple of four complex numbers, x + iy.

A quad may be concave or have no area, and its corners may run either way round. It must not cross itself.
"""

import numpy as np
from numba import njit

NO_EXTENT = np.inf, np.inf, -np.inf, -np.inf


@njit
def quad_area(corners: tuple) -> float:
    return abs(((corners[2] - corners[0]).conjugate() * (corners[3] - corners[1])).imag) / 2


@njit
def _height_at(start: complex, end: complex, x: float) -> float:
    return start.imag + (end.imag - start.imag) * ((x - start.real) / (end.real - start.real))


@njit
def shared_quad_area(first: tuple, second: tuple) -> float:
    """Give the area of two quads' intersection.

    On a vertical line, spans [a, b] and [c, d] share (|a - d| + |b - c| - |a - c| - |b - d|) / 2. So the shared area
    is half the signed sum of the areas between each edge of one quad and each of the other. No edge is clipped, and
    touching or equal edges are no special case.
    """
    total = 0.0
    for i in range(4):
        a = first[i]
        b = first[(i + 1) % 4]
        for j in range(4):
            c = second[j]
            d = second[(j + 1) % 4]
            left = max(min(a.real, b.real), min(c.real, d.real))
            right = min(max(a.real, b.real), max(c.real, d.real))
            if left < right:
                left_gap = _height_at(a, b, left) - _height_at(c, d, left)
                right_gap = _height_at(a, b, right) - _height_at(c, d, right)
                gap = abs(left_gap) + abs(right_gap)
                if left_gap * right_gap < 0:  # the edges cross, which leaves two triangles
                    gap = (left_gap**2 + right_gap**2) / gap
                total += gap * (right - left) * (1 if (a.real < b.real) == (c.real < d.real) else -1)
    most = min(quad_area(first), quad_area(second))
    shared = min(abs(total) / 4, most)
    return shared if shared > 1e-9 * most else 0.0  # less than that is rounding


@njit
def quad_contains(corners: tuple, point: complex) -> bool:
    is_inside = False
    for i in range(4):
        a = corners[i]
        b = corners[(i + 1) % 4]
        if (a.real <= point.real) != (b.real <= point.real) and _height_at(a, b, point.real) <= point.imag:
            is_inside = not is_inside
    return is_inside


@njit
def _long_axis(corners: tuple) -> complex:
    across = corners[1] - corners[0] + corners[2] - corners[3]
    down = corners[3] - corners[0] + corners[2] - corners[1]
    longer = across if abs(across) >= abs(down) else down
    return longer / abs(longer) if longer != 0 else 1 + 0j


@njit
def _extended(extent: tuple, point: complex, axis: complex) -> tuple:
    """Grow an extent to hold a point. It is a left, top, right and bottom in the frame whose x runs along `axis`."""
    turned = point * axis.conjugate()
    x = turned.real
    y = turned.imag
    return min(extent[0], x), min(extent[1], y), max(extent[2], x), max(extent[3], y)


@njit
def _corners_of(extent: tuple, axis: complex) -> tuple:
    left, top, right, bottom = extent
    return (
        complex(left, top) * axis,
        complex(right, top) * axis,
        complex(right, bottom) * axis,
        complex(left, bottom) * axis,
    )


@njit
def quad_around(first: tuple, second: tuple) -> tuple:
    """Give the smallest rectangle at the first quad's angle that holds both."""
    axis = _long_axis(first)
    extent = NO_EXTENT
    for corner in first + second:
        extent = _extended(extent, corner, axis)
    return _corners_of(extent, axis)


@njit
def _span_between(start: float, end: float, low: float, high: float) -> tuple[float, float]:
    """Give the shares of the way from `start` to `end` at which it enters and leaves the range from `low` to `high`."""
    if start == end:
        return (0.0, 1.0) if low <= start <= high else (1.0, 0.0)
    at_low = (low - start) / (end - start)
    at_high = (high - start) / (end - start)
    return max(min(at_low, at_high), 0.0), min(max(at_low, at_high), 1.0)


@njit
def quad_within(corners: tuple, window: tuple) -> tuple:
    """Give the smallest rectangle at a quad's own angle around its part in an upright window, or else one point."""
    axis = _long_axis(corners)
    extent = NO_EXTENT
    for i in range(4):
        a = corners[i]
        b = corners[(i + 1) % 4]
        enters_x, leaves_x = _span_between(a.real, b.real, window[0], window[2])
        enters_y, leaves_y = _span_between(a.imag, b.imag, window[1], window[3])
        if max(enters_x, enters_y) <= min(leaves_x, leaves_y):
            extent = _extended(extent, a + (b - a) * max(enters_x, enters_y), axis)
            extent = _extended(extent, a + (b - a) * min(leaves_x, leaves_y), axis)
    for corner in _corners_of(window, 1 + 0j):
        if quad_contains(corners, corner):
            extent = _extended(extent, corner, axis)
    if extent[0] >= extent[2] or extent[1] >= extent[3]:
        point = complex(window[0], window[1])
        return point, point, point, point
    return _corners_of(extent, axis)


@njit
def quad_like(corners: tuple, reference: tuple) -> tuple:
    """Give the same corners, starting from the one that puts each nearest to the reference's. Both run one way."""
    first = 0
    least = np.inf
    for start in range(4):
        distance = 0.0
        for i in range(4):
            step = corners[(start + i) % 4] - reference[i]
            distance += step.real**2 + step.imag**2
        if distance < least:
            first = start
            least = distance
    return corners[first], corners[(first + 1) % 4], corners[(first + 2) % 4], corners[(first + 3) % 4]
