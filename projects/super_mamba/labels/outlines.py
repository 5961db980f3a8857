"""Labelled objects as oriented boxes, from whatever polygons their labels have."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np
from numpy import ndarray

from ..errors import InputError
from ..structures import Instances
from ..structures.rectangles import is_simple, signed_areas, smallest_rectangles
from .scenes import Box, Split, outline_of

LEAST_AREA = 1e-6  # in square pixels; less is the rounding of a line
_REMEDY = "Their smallest rectangles, or else their upright boxes, are used."


def _points(box: Box) -> list[float]:
    """Give the coordinates of all of a box's polygons, without a last point that only closes the ring."""
    if not box.polygons:
        return outline_of(box.corners)
    points = box.polygons[0] if len(box.polygons) == 1 else [value for part in box.polygons for value in part]
    return points[:-2] if points[:2] == points[-2:] else points


def _quads(boxes: Sequence[Box], as_rectangles: bool) -> tuple[ndarray, ndarray]:
    """Give each box's quad, and a mask of the boxes whose polygons are at fault."""
    outlines = list(map(_points, boxes))
    counts = np.array([len(points) // 2 for points in outlines], int)
    points = np.array([value for outline in outlines for value in outline], float).reshape(-1, 2)
    has_four = counts == 4
    quads = np.zeros((len(boxes), 4, 2))
    quads[has_four] = points[has_four.repeat(counts)].reshape(-1, 4, 2)
    is_quad = is_simple(quads)
    if (enclosed := ~is_quad | as_rectangles).any():
        owners = np.arange(enclosed.sum()).repeat(counts[enclosed])
        quads[enclosed] = smallest_rectangles(points[enclosed.repeat(counts)], owners)
    is_flat = abs(signed_areas(quads)) < LEAST_AREA
    flat = [box.corners for box in compress(boxes, is_flat)]
    quads[is_flat] = Instances.of(flat, np.zeros(len(flat))).polygons
    return quads, is_flat | (has_four & ~is_quad)


def label_quads(boxes: Sequence[Box], as_rectangles: bool = False) -> ndarray:
    """Give the quads [boxes, 4, 2] that oriented detections are scored against, or `as_rectangles` are trained on.

    A polygon of four corners is its own quad. Any other, or one that crosses itself, gives the smallest rectangle
    around it. A box with no polygon, or one with no area, gives its upright box.
    """
    return _quads(boxes, as_rectangles)[0]


def detected_quads(boxes: Sequence[Box], source: Path) -> tuple[ndarray, list[str]]:
    """Give the quads of another tool's detections by the same rules, and notes of those that are not as expected."""
    quads, is_faulty = _quads(boxes, as_rectangles=False)
    notes = []
    if upright := sum(not box.polygons for box in boxes):
        notes.append(f"{upright} predictions of {source.name} have no polygon, so their upright boxes are compared.")
    if is_faulty.any():
        notes.append(f"{is_faulty.sum()} polygons of {source.name} cross themselves or have no area. {_REMEDY}")
    return quads, notes


def check_oriented_labels(split: Split, needs_angles: bool) -> list[str]:
    """Give a note of any polygons at fault. With `needs_angles`, refuse a split whose boxes are all upright."""
    places = [(scene, box) for scene in split.scenes for box in scene.boxes if not box.ignored]
    quads, is_faulty = _quads([box for _, box in places], as_rectangles=False)
    objects = Instances.of(quads, np.zeros(len(quads)))
    if needs_angles and places and np.allclose(objects.areas, objects.sizes.prod(1), rtol=1e-4):
        raise InputError(
            f"The model finds oriented boxes, and every polygon in {split.path} is its own upright box. "
            "Convert oriented labels, or use a config that does not end in _obb."
        )
    if not is_faulty.any():
        return []
    return [
        f"{is_faulty.sum()} polygons of {split.path.name} cross themselves or have no area, the first in "
        f"{places[is_faulty.argmax()][0].path.name}. {_REMEDY}"
    ]
