"""Which detection hits which object, by COCO's rules and by the DOTA devkit's.

Both take detections in falling order of score.
"""

import numpy as np
from numba import njit
from numpy import ndarray

from ..jit import cached_njit
from .tables import Detections, Truth

HIT, FALSE_ALARM, IGNORED = 1, 0, -1
EVERY_SIZE = np.array([[0, np.inf]])


@njit(inline="always")
def _area(box: ndarray, index: int, margin: float) -> float:
    """Rounding gives back the sides as a file had them, so an IoU right on a threshold falls as in pycocotools."""
    return round(box[index, 2] - box[index, 0] + margin, 9) * round(box[index, 3] - box[index, 1] + margin, 9)


@njit(inline="always")
def _overlap(box: ndarray, d: int, others: ndarray, g: int, is_region: bool, margin: float) -> float:
    """IoU, or for an ignored region the share of the box inside it. `margin` is 1 where last pixels count."""
    width = min(box[d, 2], others[g, 2]) - max(box[d, 0], others[g, 0]) + margin
    height = min(box[d, 3], others[g, 3]) - max(box[d, 1], others[g, 1]) + margin
    if min(width, height) <= 0:
        return 0.0
    area, other = _area(box, d, margin), _area(others, g, margin)
    return width * height / (area if is_region else area + other - width * height)


@cached_njit()
def _coco(
    boxes: ndarray, spans: ndarray, visits: ndarray, others: ndarray, regions: ndarray, areas: ndarray, sizes: ndarray,
    thresholds: ndarray,
) -> tuple[ndarray, ndarray]:  # fmt: skip
    outcomes = np.empty((len(boxes), len(sizes), len(thresholds)), np.int8)
    partners = np.full(len(boxes), -1)
    taken = np.zeros((len(others), len(sizes), len(thresholds)), np.bool_)
    near, overlaps = np.empty(len(others), np.int64), np.empty(len(others))
    for d in visits:
        count = 0
        for g in range(spans[d, 0], spans[d, 1]):
            overlap = _overlap(boxes, d, others, g, regions[g], 0.0)
            if overlap >= thresholds[0]:
                near[count], overlaps[count] = g, overlap
                count += 1
        area = _area(boxes, d, 0.0)
        for s in range(len(sizes)):
            for t in range(len(thresholds)):
                best, best_rank = -1, (False, 0.0)  # any object that counts beats any that is ignored
                for index in range(count):
                    g = near[index]
                    rank = (not regions[g] and sizes[s, 0] <= areas[g] <= sizes[s, 1], overlaps[index])
                    if overlaps[index] >= thresholds[t] and (regions[g] or not taken[g, s, t]) and rank >= best_rank:
                        best, best_rank = g, rank
                if best < 0:
                    outcomes[d, s, t] = FALSE_ALARM if sizes[s, 0] <= area <= sizes[s, 1] else IGNORED
                else:
                    taken[best, s, t] = True
                    outcomes[d, s, t] = HIT if best_rank[0] else IGNORED
                    if s == 0 and t == 0 and best_rank[0]:
                        partners[d] = best
    return outcomes, partners


@cached_njit()
def _dota(
    boxes: ndarray, spans: ndarray, visits: ndarray, others: ndarray, regions: ndarray, difficult: ndarray
) -> ndarray:
    outcomes, taken = np.full(len(boxes), FALSE_ALARM, np.int8), np.zeros(len(others), np.bool_)
    for d in visits:
        best, best_overlap = -1, 0.5
        for g in range(spans[d, 0], spans[d, 1]):
            overlap = _overlap(boxes, d, others, g, regions[g], 1.0)
            if regions[g]:
                if overlap > 0.5:
                    outcomes[d] = IGNORED
            elif overlap > best_overlap:  # whether or not it is taken
                best, best_overlap = g, overlap
        if best >= 0:
            outcomes[d] = IGNORED if difficult[best] else FALSE_ALARM if taken[best] else HIT
            taken[best] = True
    return outcomes


def group_keys(table: Truth | Detections) -> ndarray:
    """Equal for boxes of one image and class."""
    return table.images << 32 | table.labels


def _grouped(truth: Truth, found: Detections) -> tuple[ndarray, tuple]:
    """The objects' order by group, and the kernels' first arguments. Visiting group by group keeps the cache warm."""
    keys, wanted = group_keys(truth), group_keys(found)
    order = np.argsort(keys, kind="stable")
    spans = np.stack([np.searchsorted(keys[order], wanted, side) for side in ("left", "right")], 1)
    boxes, visits = np.ascontiguousarray(found.corners), np.argsort(wanted, kind="stable")
    return order, (boxes, spans, visits, np.ascontiguousarray(truth.corners[order]), truth.ignored[order])


def match_coco(truth: Truth, found: Detections, sizes: ndarray, thresholds: ndarray) -> tuple[ndarray, ndarray]:
    """Outcomes [detections, ranges of area, IoU thresholds], and the object hit at the first of both, or -1."""
    order, arguments = _grouped(truth, found)
    outcomes, partners = _coco(*arguments, truth.areas[order], sizes, thresholds)
    return outcomes, np.append(order, -1)[partners]


def match_at_half(truth: Truth, found: Detections) -> tuple[ndarray, ndarray]:
    """Each detection's outcome at an IoU of 0.5, and the object that it hit, or -1."""
    outcomes, partners = match_coco(truth, found, EVERY_SIZE, np.array([0.5]))
    return outcomes[:, 0, 0], partners


def match_dota(truth: Truth, found: Detections, difficult: ndarray) -> ndarray:
    order, arguments = _grouped(truth, found)
    return _dota(*arguments, difficult[order])
