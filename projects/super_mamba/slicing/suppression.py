"""SAHI's three merges, which look at the boxes alone: NMS, greedy NMM and NMM."""

import numpy as np
from numpy import ndarray

from ..jit import cached_njit
from ..structures import Instances
from ..structures.overlap import box_at, overlap, overlapping_pairs


@cached_njit(nogil=True)
def _matches(boxes: ndarray, pairs: ndarray, of_smaller: bool, threshold: float) -> ndarray:
    matched = np.empty(len(pairs), np.bool_)
    for index in range(len(pairs)):
        first = box_at(boxes, pairs[index, 0])
        second = box_at(boxes, pairs[index, 1])
        matched[index] = overlap(first, second, of_smaller) >= threshold
    return matched


@cached_njit(nogil=True)
def _claim(boxes: ndarray, pairs: ndarray, grows: bool, chains: bool, of_smaller: bool, threshold: float) -> ndarray:
    """Give a mask of the boxes that are kept, which grow in place. `pairs` are in the order of their better box."""
    keepers = np.arange(len(boxes))
    for index in range(len(pairs)):
        better, worse = pairs[index]
        keeper = keepers[better]
        if keepers[worse] == worse and (chains or keeper == better):
            keepers[worse] = keeper
            if grows and overlap(box_at(boxes, keeper), box_at(boxes, worse), of_smaller) >= threshold:
                for low in range(2):
                    boxes[keeper, low] = min(boxes[keeper, low], boxes[worse, low])
                    boxes[keeper, low + 2] = max(boxes[keeper, low + 2], boxes[worse, low + 2])
    return keepers == np.arange(len(boxes))


def suppress(detections: Instances, method: str, metric: str, threshold: float) -> Instances:
    """Merge detections within each label. The result is best first.

    A box claims the lower-scored boxes that match it. "nms" drops them, and "greedy_nmm" grows to enclose them. With
    "nmm" a claimed box passes its own matches on to its keeper.
    """
    order = np.lexsort((*detections.boxes.T[::-1], -detections.scores))
    detections = detections[order]
    of_smaller = metric == "ios"
    chains = method == "nmm"
    pairs = overlapping_pairs(detections)
    pairs = pairs[_matches(detections.boxes, pairs, of_smaller, threshold)]
    # The order of growth matters. SAHI's NMM takes a box's matches as they were given, and its greedy NMM by score.
    turns = order[pairs[:, 1]] if chains else pairs[:, 1]
    pairs = pairs[np.argsort(pairs[:, 0].astype(np.int64) * len(detections) + turns)]
    return detections[_claim(detections.boxes, pairs, method != "nms", chains, of_smaller, threshold)]
