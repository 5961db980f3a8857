"""Which boxes overlap, and what is done about it: NMS and voting. The boxes may be upright or oriented."""

import numpy as np
from numpy import ndarray

from ..jit import cached_njit
from .instances import Instances
from .shapes import add_shape, ordered_like, overlap, shape_at

# A box votes only for one with at most twice its score. So a threshold on the scores moves no box that passes it.
LEAST_VOTING_SHARE = 0.5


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
    """Find the boxes of one label whose upright bounds overlap. Each row is two indices, the lower first.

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
def pair_overlaps(shapes: ndarray, pairs: ndarray, of_smaller: bool) -> ndarray:
    """Give the IoU of each pair of indices, or with `of_smaller` the IoS."""
    overlaps = np.empty(len(pairs))
    for index in range(len(pairs)):
        overlaps[index] = overlap(shape_at(shapes, pairs[index, 0]), shape_at(shapes, pairs[index, 1]), of_smaller)
    return overlaps


@cached_njit(nogil=True)
def _survivors(boxes: ndarray, labels: ndarray, threshold: float, limit: int) -> ndarray:
    kept = np.empty(min(len(boxes), limit), np.int64)
    latest_of_label = np.full(labels.max() + 1, -1)  # places in `kept`
    earlier_of_label = np.empty_like(kept)
    count = 0
    for index in range(len(boxes)):
        box = shape_at(boxes, index)
        place = latest_of_label[labels[index]]
        while place >= 0 and overlap(box, shape_at(boxes, kept[place]), False) <= threshold:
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
    lefts: ndarray,
    voters_labels: ndarray,
    scores: ndarray,
    threshold: float,
) -> tuple[ndarray, ndarray]:
    """Give each box's sum of weighted votes, and of their weights.

    `voters` are in order of their `lefts`, and `least` is the score that one needs.
    """
    voted = np.zeros_like(boxes)
    totals = np.empty(len(boxes))
    for index in range(len(boxes)):
        box = shape_at(boxes, index)
        reach = (box[2] - box[0]) * (1 / threshold - 1)  # a left side any further off leaves too little overlap
        total = 0.0
        for voter in range(np.searchsorted(lefts, box[0] - reach), np.searchsorted(lefts, box[0] + reach, "right")):
            may_vote = voters_labels[voter] == labels[index] and scores[voter] >= least[index]
            if may_vote and overlap(box, shape_at(voters, voter), False) >= threshold:
                total += scores[voter] ** 2
                add_shape(voted, index, ordered_like(shape_at(voters, voter), box), scores[voter] ** 2)
        if not total:
            add_shape(voted, index, box, 1.0)
        totals[index] = total or 1.0
    return voted, totals


def vote(winners: Instances, voters: Instances, threshold: float) -> Instances:
    """Move each winner to the mean of the voters of its label that overlap it by an IoU, weighted by squared score."""
    voters = voters[np.argsort(voters.boxes[:, 0], kind="stable")]
    least = LEAST_VOTING_SHARE * winners.scores
    ballots = voters.shapes, voters.boxes[:, 0].copy(), voters.labels, voters.scores
    return winners.with_mean_shapes(*_voted(winners.shapes, winners.labels, least, *ballots, float(threshold)))


def nms(detections: Instances, threshold: float, limit: int) -> ndarray:
    """Give the indices of up to `limit` boxes that no better survivor of their label overlaps by more than an IoU.

    The detections are best first.
    """
    if not len(detections):
        return np.empty(0, np.int64)
    return _survivors(detections.shapes, detections.labels, float(threshold), limit)
