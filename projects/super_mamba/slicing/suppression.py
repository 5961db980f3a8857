"""SAHI's three merges, which look at the boxes alone: NMS, greedy NMM and NMM."""

import numpy as np
from numpy import ndarray

from ..jit import cached_njit
from ..structures import Instances
from ..structures.overlap import overlapping_pairs, pair_overlaps
from ..structures.shapes import around, set_shape, shape_at


@cached_njit(nogil=True)
def _claim(boxes: ndarray, pairs: ndarray, grows: bool, chains: bool) -> ndarray:
    """Give a mask of the boxes that are kept, which grow in place. `pairs` are in the order of their better box."""
    keepers = np.arange(len(boxes))
    for index in range(len(pairs)):
        better, worse = pairs[index]
        keeper = keepers[better]
        if keepers[worse] == worse and (chains or keeper == better):
            keepers[worse] = keeper
            if grows:
                set_shape(boxes, keeper, around(shape_at(boxes, keeper), shape_at(boxes, worse)))
    return keepers == np.arange(len(boxes))


def suppress(detections: Instances, method: str, metric: str, threshold: float, agnostic: bool = False) -> Instances:
    """Merge detections within each label, or with `agnostic` over all. The result is best first.

    A box claims the lower-scored boxes that match it. "nms" drops them, and "greedy_nmm" grows to enclose them. With
    "nmm" a claimed box passes its own matches on to its keeper.
    """
    detections = detections[np.lexsort((*detections.boxes.T[::-1], -detections.scores))]
    pairs = overlapping_pairs(detections.without_classes() if agnostic else detections)
    shapes = detections.shapes
    pairs = pairs[pair_overlaps(shapes, pairs, metric == "ios") >= threshold]
    pairs = pairs[np.argsort(pairs[:, 0].astype(np.int64) * len(detections) + pairs[:, 1])]
    is_kept = _claim(shapes, pairs, grows=method != "nms", chains=method == "nmm")
    return detections.with_shapes(shapes)[is_kept]
