"""Which boxes overlap, found without trying every pair."""

import numpy as np
from numba import njit
from numpy import ndarray

from ..jit import cached_njit


@cached_njit(nogil=True)
def _sweep(corners: ndarray, boxes: ndarray, lanes: ndarray, begins_here: ndarray) -> ndarray:
    """Entries are in order of lane, then of left side. `boxes` is each entry's index."""
    pairs, count = np.empty((len(boxes), 2), np.int32), 0
    for a in range(len(boxes)):
        for b in range(a + 1, len(boxes)):
            if lanes[b] != lanes[a] or corners[b, 0] >= corners[a, 2]:
                break
            # Two tall boxes share many lanes. They count in the first, which is where one of them begins.
            if (begins_here[a] or begins_here[b]) and corners[a, 1] < corners[b, 3] and corners[b, 1] < corners[a, 3]:
                if count == len(pairs):
                    pairs = np.concatenate((pairs, pairs))
                pairs[count, 0], pairs[count, 1] = min(boxes[a], boxes[b]), max(boxes[a], boxes[b])
                count += 1
    return pairs[:count]


def overlapping_pairs(corners: ndarray, labels: ndarray) -> ndarray:
    """Rows of two indices, the lower first, for boxes of one label that overlap.

    Each label's boxes are sorted into horizontal lanes as high as the mean box, and each lane is swept from the left.
    A huge box enters many lanes, but meets only the boxes that it touches.
    """
    lane_height = max((corners[:, 3] - corners[:, 1]).mean(), 1)
    first, last = ((corners[:, [1, 3]] - corners[:, 1].min()) // lane_height).astype(np.int64).T
    counts = last - first + 1
    boxes = np.repeat(np.arange(len(corners)), counts)
    depths = np.arange(len(boxes)) - (counts.cumsum() - counts)[boxes]
    lanes = (labels.astype(np.int64) * (last.max() + 1) + first)[boxes] + depths
    order = np.lexsort((corners[boxes, 0], lanes))
    return _sweep(corners[boxes[order]], boxes[order], lanes[order], depths[order] == 0)


@njit(inline="always")
def overlap(a: tuple, b: tuple, of_smaller: bool) -> float:
    """The intersection of two boxes over their union (IoU), or over the smaller one (IoS)."""
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    if not shared:
        return 0.0
    areas = (a[2] - a[0]) * (a[3] - a[1]), (b[2] - b[0]) * (b[3] - b[1])
    return shared / (min(areas) if of_smaller else areas[0] + areas[1] - shared)


@njit(inline="always")
def box_at(rows: ndarray, index: int) -> tuple:
    return rows[index, 0], rows[index, 1], rows[index, 2], rows[index, 3]
