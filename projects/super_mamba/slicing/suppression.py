"""SAHI's three merges, which look at the boxes alone: NMS, greedy NMM and NMM."""

import numpy as np
from numpy import ndarray

from ..jit import cached_njit
from .neighbours import box_at, overlap, overlapping_pairs


@cached_njit(nogil=True)
def _matches(rows: ndarray, pairs: ndarray, of_smaller: bool, threshold: float) -> ndarray:
    matched = np.empty(len(pairs), np.bool_)
    for index in range(len(pairs)):
        a, b = box_at(rows, pairs[index, 0]), box_at(rows, pairs[index, 1])
        matched[index] = overlap(a, b, of_smaller) >= threshold
    return matched


@cached_njit(nogil=True)
def _claim(rows: ndarray, pairs: ndarray, grows: bool, chains: bool, of_smaller: bool, threshold: float) -> ndarray:
    """Which rows are kept. `pairs` are in the order of their first, better box. Keepers grow in place."""
    keepers = np.arange(len(rows))
    for index in range(len(pairs)):
        better, worse = pairs[index, 0], pairs[index, 1]
        keeper = keepers[better]
        if keepers[worse] == worse and (chains or keeper == better):
            keepers[worse] = keeper
            a, b = box_at(rows, keeper), box_at(rows, worse)
            if grows and overlap(a, b, of_smaller) >= threshold:
                rows[keeper, 0], rows[keeper, 1] = min(a[0], b[0]), min(a[1], b[1])
                rows[keeper, 2], rows[keeper, 3] = max(a[2], b[2]), max(a[3], b[3])
    return keepers == np.arange(len(rows))


def suppress(rows: ndarray, method: str, metric: str, threshold: float) -> ndarray:
    """Merge rows of corners, score and label, within each label. The result is best first.

    A box claims the lower-scored boxes that match it. "nms" drops them, and "greedy_nmm" grows to enclose them. With
    "nmm" a claimed box passes its own matches on to its keeper.
    """
    order = np.lexsort((*rows.T[3::-1], -rows[:, 4]))
    rows, of_smaller, chains = rows[order], metric == "ios", method == "nmm"
    pairs = overlapping_pairs(rows[:, :4], rows[:, 5])
    pairs = pairs[_matches(rows, pairs, of_smaller, threshold)]
    # The order of growth matters. SAHI's NMM takes a box's matches as they were given, and its greedy NMM by score.
    turns = order[pairs[:, 1]] if chains else pairs[:, 1]
    pairs = pairs[np.argsort(pairs[:, 0].astype(np.int64) * len(rows) + turns)]
    return rows[_claim(rows, pairs, method != "nms", chains, of_smaller, threshold)]
