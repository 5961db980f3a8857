"""Which detection hits which object, by COCO's rules, by the DOTA devkit's, or by their centres.

All take detections in falling order of score. The detections and the objects are both upright or both oriented.
"""

from collections.abc import Callable

import numpy as np
from numba import njit
from numpy import ndarray

from ..jit import cached_njit
from ..structures import Instances
from ..structures.shapes import area, contains, shape_at, shared_area

HIT = 1
FALSE_ALARM = 0
IGNORED = -1
POINT_RADIUS = 3.0  # in pixels
EVERY_SIZE = np.array([[0, np.inf]])


@njit(forceinline=True)
def _area_as_filed(box: tuple, margin: float) -> float:
    """Give a box's area from its sides as a file had them, so that an IoU on a threshold falls as in pycocotools."""
    if len(box) == 4:
        return round(box[2] - box[0] + margin, 9) * round(box[3] - box[1] + margin, 9)
    return area(box, 0.0)


@njit(forceinline=True)
def _overlap(box: tuple, labelled: tuple, is_region: bool, margin: float) -> float:
    """Give the IoU, or for an ignored region the share of the box inside it.

    `margin` is 1 where an upright box's last pixels count.
    """
    shared = shared_area(box, labelled, margin)
    if not shared:
        return 0.0
    own = _area_as_filed(box, margin)
    return shared / (own if is_region else own + _area_as_filed(labelled, margin) - shared)


@njit
def _nearby(spans: ndarray, places: ndarray, near: ndarray) -> int:
    """List the objects in a detection's two spans of `places`, and give their number."""
    count = 0
    for part in (0, 2):
        for index in range(spans[part], spans[part + 1]):
            near[count] = places[index]
            count += 1
    return count


@cached_njit()
def _coco(
    boxes: ndarray, spans: ndarray, visits: ndarray, places: ndarray, others: ndarray, regions: ndarray, areas: ndarray,
    sizes: ndarray, thresholds: ndarray,
) -> tuple[ndarray, ndarray]:  # fmt: skip
    outcomes = np.empty((len(boxes), len(sizes), len(thresholds)), np.int8)
    partners = np.full(len(boxes), -1)
    taken = np.zeros((len(others), len(sizes), len(thresholds)), np.bool_)
    near = np.empty(len(others), np.int64)
    overlaps = np.empty(len(others))
    for d in visits:
        count = 0
        for g in near[: _nearby(spans[d], places, near)]:
            overlap = _overlap(shape_at(boxes, d), shape_at(others, g), regions[g], 0.0)
            if overlap >= thresholds[0]:
                near[count] = g
                overlaps[count] = overlap
                count += 1
        own_area = _area_as_filed(shape_at(boxes, d), 0.0)
        for s in range(len(sizes)):
            for t in range(len(thresholds)):
                best = -1
                best_rank = (False, 0.0, -1)  # any object that counts beats any that is ignored
                for index in range(count):
                    g = near[index]
                    rank = (not regions[g] and sizes[s, 0] <= areas[g] <= sizes[s, 1], overlaps[index], g)
                    if overlaps[index] >= thresholds[t] and (regions[g] or not taken[g, s, t]) and rank >= best_rank:
                        best = g
                        best_rank = rank
                if best < 0:
                    outcomes[d, s, t] = FALSE_ALARM if sizes[s, 0] <= own_area <= sizes[s, 1] else IGNORED
                else:
                    taken[best, s, t] = True
                    outcomes[d, s, t] = HIT if best_rank[0] else IGNORED
                    if s == 0 and t == 0 and best_rank[0]:
                        partners[d] = best
    return outcomes, partners


@cached_njit()
def _dota(
    boxes: ndarray,
    spans: ndarray,
    visits: ndarray,
    places: ndarray,
    others: ndarray,
    regions: ndarray,
    difficult: ndarray,
) -> ndarray:
    outcomes = np.full(len(boxes), FALSE_ALARM, np.int8)
    taken = np.zeros(len(others), np.bool_)
    near = np.empty(len(others), np.int64)
    for d in visits:
        best = -1
        best_overlap = 0.5
        for g in near[: _nearby(spans[d], places, near)]:
            overlap = _overlap(shape_at(boxes, d), shape_at(others, g), regions[g], 1.0)
            if regions[g]:
                if overlap > 0.5:
                    outcomes[d] = IGNORED
            elif (overlap, -g) > (best_overlap, -best):  # whether or not it is taken
                best = g
                best_overlap = overlap
        if best >= 0:
            outcomes[d] = IGNORED if difficult[best] else FALSE_ALARM if taken[best] else HIT
            taken[best] = True
    return outcomes


@cached_njit()
def _points(
    boxes: ndarray, spans: ndarray, visits: ndarray, places: ndarray, others: ndarray, regions: ndarray
) -> tuple[ndarray, ndarray]:
    outcomes = np.full(len(boxes), FALSE_ALARM, np.int8)
    partners = np.full(len(boxes), -1)
    taken = np.zeros(len(others), np.bool_)
    near = np.empty(len(others), np.int64)
    for d in visits:
        box = shape_at(boxes, d)
        x = (box[0] + box[2]) / 2
        y = (box[1] + box[3]) / 2
        nearest = np.inf
        for g in near[: _nearby(spans[d], places, near)]:
            other = shape_at(others, g)
            left, top, right, bottom = other[:4]
            is_inside = contains(other, x, y)
            squared = (x - (left + right) / 2) ** 2 + (y - (top + bottom) / 2) ** 2
            if regions[g]:
                if is_inside:
                    outcomes[d] = IGNORED
            elif (
                (is_inside or squared <= POINT_RADIUS**2 + 1e-9)
                and not taken[g]
                and (squared, g) < (nearest, partners[d])
            ):
                partners[d] = g
                nearest = squared
        if partners[d] >= 0:
            outcomes[d] = HIT
            taken[partners[d]] = True
    return outcomes, partners


def group_keys(table: Instances) -> ndarray:
    """Give numbers that are equal for boxes of one image and class."""
    return table.images << 32 | table.labels


def _arguments(truth: Instances, detections: Instances) -> tuple:
    """Give the kernels' first arguments, by which each detection meets only the objects that it may touch.

    Each group's objects are put in order of their left sides, with the few wide ones apart. A detection has one span of
    the others, and one of all the wide ones. Going by group keeps the cache warm.
    """
    groups = np.unique(np.concatenate([group_keys(truth), group_keys(detections)]), return_inverse=True)[1]
    widths = truth.sizes[:, 0]
    reach = 2 * np.percentile(widths, 99) if len(truth) else 0
    # Complex numbers sort by their real part, and then by their imaginary one.
    keys = 2 * groups[: len(truth)] + (widths > reach) + 1j * truth.boxes[:, 0]
    places = np.argsort(keys, kind="stable")
    wanted = 2 * groups[len(truth) :]
    lefts = detections.boxes[:, 0] - reach - POINT_RADIUS - 1
    rights = detections.boxes[:, 2] + POINT_RADIUS + 1
    ends = wanted + 1j * lefts, wanted + 1j * rights, wanted + 0.5, wanted + 1.5
    spans = np.stack([np.searchsorted(keys[places], end) for end in ends], 1)
    return detections.shapes, spans, np.argsort(wanted, kind="stable"), places, truth.shapes, truth.ignored


def match_coco(truth: Instances, detections: Instances, sizes: ndarray, thresholds: ndarray) -> tuple[ndarray, ndarray]:
    """Give outcomes [detections, ranges of area, IoU thresholds], and the object hit at the first of both, or -1."""
    return _coco(*_arguments(truth, detections), truth.mask_areas, sizes, thresholds)


def match_at_half(truth: Instances, detections: Instances) -> tuple[ndarray, ndarray]:
    """Give each detection's outcome at an IoU of 0.5, and the object that it hit, or -1."""
    outcomes, partners = match_coco(truth, detections, EVERY_SIZE, np.array([0.5]))
    return outcomes[:, 0, 0], partners


def match_points(truth: Instances, detections: Instances) -> tuple[ndarray, ndarray]:
    """Give each detection's outcome, and the object that it hit, or -1.

    It hits the nearest free object that holds its centre, or whose own centre is within `POINT_RADIUS`.
    """
    return _points(*_arguments(truth, detections))


def matcher(protocol: str) -> Callable[[Instances, Instances], tuple[ndarray, ndarray]]:
    """Give the rule by which a protocol's confusion matrix and pictures tell hits from false alarms."""
    return match_points if protocol == "points" else match_at_half


def match_dota(truth: Instances, detections: Instances, difficult: ndarray) -> ndarray:
    return _dota(*_arguments(truth, detections), difficult)
