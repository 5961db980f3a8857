"""Oriented boxes for tests, made without the project's own geometry."""

import numpy as np
import shapely
from shapely import affinity


def rectangle(x, y, width, height, degrees):
    """Its corners [4, 2], clockwise on the screen."""
    upright = shapely.box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    return shapely.get_coordinates(affinity.rotate(upright, degrees))[:4]


def random_rectangles(random, count, extent=60, longest=50):
    lows, highs = (0, 0, 1, 1, -180), (extent, extent, longest, longest / 2, 180)
    return np.array([rectangle(*row) for row in random.uniform(lows, highs, (count, 5))]).reshape(-1, 4, 2)


def ious(first, second):
    """[first, second], by shapely."""
    a, b = shapely.polygons(first)[:, None], shapely.polygons(second)[None]
    shared = shapely.area(shapely.intersection(a, b))
    return shared / (shapely.area(a) + shapely.area(b) - shared)


def part_inside(quad, window):
    """The rectangle at a rectangle's own angle around its part in a window, or None."""
    part = shapely.Polygon(quad) & shapely.box(*window)
    if part.area < 1e-6:
        return None
    degrees = np.degrees(np.arctan2(*(quad[1] - quad[0])[::-1]))
    upright = shapely.box(*affinity.rotate(part, -degrees, (0, 0)).bounds)
    return shapely.get_coordinates(affinity.rotate(upright, degrees, (0, 0)))[:4]


def assert_same_quads(actual, expected, tolerance=1e-6):
    """Each pair has the same corners, in any order."""
    distances = np.abs(np.asarray(actual)[:, :, None] - np.asarray(expected)[:, None]).max(3)
    assert len(actual) == len(expected)
    assert max(distances.min(1).max(initial=0), distances.min(2).max(initial=0)) < tolerance
