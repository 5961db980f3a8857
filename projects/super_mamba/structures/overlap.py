"""How much boxes overlap, and which do. Compiled loops take a box as a tuple of left, top, right and bottom."""

from dataclasses import replace

import numpy as np
from numba import njit
from numpy import ndarray

from ..jit import cached_njit
from .instances import Instances

# A box votes only for one with at most twice its score. So a threshold on the scores moves no box that passes it.
LEAST_VOTING_SHARE = 0.5


@njit(inline="always")
def box_at(boxes: ndarray, index: int) -> tuple:
    return boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3]


@njit(inline="always")
def intersection(a: tuple, b: tuple) -> tuple:
    """Give the box that two boxes share. If they are apart, its sides are in reverse order."""
    return max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])


@njit(inline="always")
def area(box: tuple, margin: float = 0.0) -> float:
    """Give a box's area, with `margin` added to its width and its height."""
    return max(box[2] - box[0] + margin, 0) * max(box[3] - box[1] + margin, 0)


@njit(inline="always")
def overlap(a: tuple, b: tuple, of_smaller: bool) -> float:
    """Give the intersection of two boxes over their union (IoU), or over the smaller one (IoS)."""
    shared = area(intersection(a, b))
    if not shared:
        return 0.0
    return shared / (min(area(a), area(b)) if of_smaller else area(a) + area(b) - shared)


@cached_njit(nogil=True)
def _sweep(boxes: ndarray, indices: ndarray, lanes: ndarray, begins_here: ndarray) -> ndarray:
    """Find the pairs that overlap among entries in order of lane, then of left side. `indices` names each one's box."""
    pairs = np.empty((len(indices), 2), np.int32)
    count = 0
    for a in range(len(indices)):
        for b in range(a + 1, len(indices)):
            if lanes[b] != lanes[a] or boxes[b, 0] >= boxes[a, 2]:
                break
            # Two tall boxes share many lanes. They count in the first, which is where one of them begins.
            if (begins_here[a] or begins_here[b]) and boxes[a, 1] < boxes[b, 3] and boxes[b, 1] < boxes[a, 3]:
                if count == len(pairs):
                    pairs = np.concatenate((pairs, pairs))
                pairs[count, 0] = min(indices[a], indices[b])
                pairs[count, 1] = max(indices[a], indices[b])
                count += 1
    return pairs[:count]


def overlapping_pairs(objects: Instances) -> ndarray:
    """Find the boxes of one label that overlap, without trying every pair. Each row is two indices, the lower first.

    Each label's boxes are sorted into horizontal lanes as high as the mean box, and each lane is swept from the left.
    A huge box enters many lanes, but meets only the boxes that it touches.
    """
    boxes = objects.boxes
    lane_height = max(objects.sizes[:, 1].mean(), 1)
    first, last = ((boxes[:, [1, 3]] - boxes[:, 1].min()) // lane_height).astype(np.int64).T
    counts = last - first + 1
    indices = np.repeat(np.arange(len(boxes)), counts)
    depths = np.arange(len(indices)) - (counts.cumsum() - counts)[indices]
    lanes = (objects.labels * (last.max() + 1) + first)[indices] + depths
    order = np.lexsort((boxes[indices, 0], lanes))
    return _sweep(boxes[indices[order]], indices[order], lanes[order], depths[order] == 0)


@cached_njit(nogil=True)
def _survivors(boxes: ndarray, labels: ndarray, threshold: float, limit: int) -> ndarray:
    kept = np.empty(min(len(boxes), limit), np.int64)
    latest_of_label = np.full(labels.max() + 1, -1)  # places in `kept`
    earlier_of_label = np.empty_like(kept)
    count = 0
    for index in range(len(boxes)):
        box = box_at(boxes, index)
        place = latest_of_label[labels[index]]
        while place >= 0 and overlap(box, box_at(boxes, kept[place]), False) <= threshold:
            place = earlier_of_label[place]
        if place < 0:
            kept[count] = index
            earlier_of_label[count] = latest_of_label[labels[index]]
            latest_of_label[labels[index]] = count
            count += 1
            if count == limit:
                break
    return kept[:count]


@cached_njit(nogil=True)
def _voted(
    boxes: ndarray,
    labels: ndarray,
    least: ndarray,
    voters: ndarray,
    voters_labels: ndarray,
    scores: ndarray,
    threshold: float,
) -> ndarray:
    """Give the boxes after voting. `voters` are in order of their left sides; `least` is the score that one needs."""
    lefts = voters[:, 0].copy()
    voted = np.zeros((len(boxes), 4))
    for index in range(len(boxes)):
        box = box_at(boxes, index)
        reach = (box[2] - box[0]) * (1 / threshold - 1)  # a left side any further off leaves too little overlap
        total = 0.0
        for voter in range(np.searchsorted(lefts, box[0] - reach), np.searchsorted(lefts, box[0] + reach, "right")):
            may_vote = voters_labels[voter] == labels[index] and scores[voter] >= least[index]
            if may_vote and overlap(box, box_at(voters, voter), False) >= threshold:
                total += scores[voter] ** 2
                for side in range(4):
                    voted[index, side] += scores[voter] ** 2 * voters[voter, side]
        for side in range(4):
            voted[index, side] = voted[index, side] / total if total else boxes[index, side]
    return voted


def vote(winners: Instances, voters: Instances, threshold: float) -> Instances:
    """Move each winner to the mean of the voters of its label that overlap it by an IoU, weighted by squared score."""
    voters = voters[np.argsort(voters.boxes[:, 0], kind="stable")]
    least = LEAST_VOTING_SHARE * winners.scores
    boxes = _voted(winners.boxes, winners.labels, least, voters.boxes, voters.labels, voters.scores, float(threshold))
    return replace(winners, boxes=boxes)


def nms(detections: Instances, threshold: float, limit: int) -> ndarray:
    """Give the indices of up to `limit` boxes that no better survivor of their label overlaps by more than an IoU.

    The detections are best first.
    """
    if not len(detections):
        return np.empty(0, np.int64)
    return _survivors(np.ascontiguousarray(detections.boxes, np.float64), detections.labels, float(threshold), limit)
