"""The default merge, which knows the tile that each box came from.

Two boxes can be compared only where both tiles looked, so that is where they are compared. The best matches are
linked first, and an object takes at most one box from each tile: what one tile told apart stays apart.
"""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from ..jit import cached_njit
from ..structures import Instances
from ..structures.overlap import box_at, intersection, overlap, overlapping_pairs

OUTWARD = np.array([-1, -1, 1, 1])  # the direction in which each side of a box grows
CREDIBLE = 0.25  # a box with less than this share of its object's best score does not shape the result
UNFINISHED = 0.5  # the share of its score that is left to a piece whose continuation no tile found


@cached_njit(nogil=True)
def _agreements(
    boxes: ndarray, tiles: ndarray, windows: ndarray, whole: ndarray, pairs: ndarray, threshold: float
) -> ndarray:
    """Give each pair's IoU within both of its tiles, or 0 if it cannot be one object."""
    agreements = np.zeros(len(pairs))
    for index in range(len(pairs)):
        i, j = pairs[index]
        if tiles[i] == tiles[j]:
            continue
        a = intersection(box_at(boxes, i), box_at(windows, j))
        b = intersection(box_at(boxes, j), box_at(windows, i))
        # The box of a piece of a slanted object is smaller than that piece of its box, so pieces match loosely.
        if whole[i] and whole[j]:
            match = overlap(a, b, False)
        elif whole[i] or whole[j]:
            match = overlap(intersection(a, b), b if whole[i] else a, False)  # the share of the piece in the whole box
        else:
            match = 2 * overlap(a, b, True)
        if match >= threshold:
            agreements[index] = overlap(a, b, False)
    return agreements


@cached_njit(nogil=True)
def _link(boxes: ndarray, tiles: ndarray, whole: ndarray, pairs: ndarray, threshold: float) -> ndarray:
    """Give each box's object, as the index of one of its boxes. `pairs` are best first."""
    objects = np.arange(len(boxes))
    sizes = np.ones(len(boxes), np.int64)
    ring = np.arange(len(boxes))  # leads round the boxes of an object
    seen_whole = np.where(whole, objects, -1)  # a whole box of each object
    held = set(enumerate(tiles))  # each object with each of its tiles
    for index in range(len(pairs)):
        a = objects[pairs[index, 0]]
        b = objects[pairs[index, 1]]
        if sizes[a] < sizes[b]:  # only the smaller's boxes are visited
            a, b = b, a
        first = seen_whole[a]
        second = seen_whole[b]
        if a == b or (
            min(first, second) >= 0 and overlap(box_at(boxes, first), box_at(boxes, second), False) < threshold
        ):
            continue
        box = ring[b]
        while box != b and (a, tiles[box]) not in held:
            box = ring[box]
        if (a, tiles[box]) in held:
            continue
        for _ in range(sizes[b]):
            held.add((a, tiles[box]))
            objects[box] = a
            box = ring[box]
        ring[a], ring[b] = ring[b], ring[a]
        sizes[a] += sizes[b]
        seen_whole[a] = first if first >= 0 else second
    return objects


def _fuse(
    detections: Instances, objects: ndarray, cut: ndarray, windows: ndarray, coarse: ndarray, margin: float
) -> Instances:
    """Make one detection of each object's, which stand together, best first. Each argument has a row a detection.

    `cut` marks the sides that touch an inner edge of the tile in `windows`, and `coarse` the shrunk image's boxes.
    """
    begins = np.diff(objects, prepend=-1) > 0
    starts = np.flatnonzero(begins)
    owners = begins.cumsum() - 1
    best = detections[starts]
    credible = detections.scores >= CREDIBLE * best.scores[owners]
    sharp = credible & ~coarse

    def in_any(flags: ndarray) -> ndarray:
        return np.logical_or.reduceat(flags, starts)

    sides = detections.boxes * OUTWARD
    reach = np.maximum.reduceat(np.where(sharp[:, None], sides, -np.inf), starts)
    goes_on = reach[owners] - windows * OUTWARD > margin  # another tile saw the object beyond this side of the tile
    ends_here = sharp[:, None] & ~cut & (reach[owners] - sides <= margin)
    unfinished = ~in_any(ends_here).all(1)
    boxes = reach * OUTWARD
    scores = best.scores * np.where(unfinished, UNFINISHED, 1)

    whole = sharp & ~(cut | goes_on).any(1)
    # The shrunk image's box is the last resort, since the tiles see more sharply.
    whole |= credible & coarse & (unfinished & ~in_any(whole))[owners]
    weights = detections.scores * whole
    total = np.add.reduceat(weights, starts)
    seen = total > 0
    boxes[seen] = np.add.reduceat(detections.boxes * weights[:, None], starts)[seen] / total[seen, None]
    scores[seen] = np.maximum.reduceat(weights, starts)[seen]
    return replace(best, boxes=boxes, scores=scores)


def stitch(detections: Instances, windows: ndarray, margin: float, threshold: float) -> Instances:
    """Merge the tiles' detections within each label. The result is best first.

    An object that some tiles saw whole gets the mean of their boxes, weighted by score. One that all saw in pieces
    gets the box around the pieces.

    Args:
        detections: In the source's pixels. Their `images` are indices into `windows`.
        windows: The corners of every tile, and of the image if it was also seen whole.
        margin: A box that ends within this many pixels of its tile's inner edge is a piece.
        threshold: The least overlap of two boxes of one object.
    """
    detections = detections.best_first()
    tiles = detections.images
    own_windows = windows[tiles]
    is_inner = own_windows != np.append(windows[:, :2].min(0), windows[:, 2:].max(0))
    cut = is_inner & ((own_windows - detections.boxes) * OUTWARD <= margin)
    whole = ~cut.any(1)
    # Pieces and tiles reach a little past their edges, so that they meet even where tiles do not overlap.
    widened = own_windows + margin * OUTWARD
    boxes = np.where(cut, widened, detections.boxes)

    pairs = overlapping_pairs(replace(detections, boxes=boxes))
    agreements = _agreements(boxes, tiles, widened, whole, pairs, threshold)
    pairs = pairs[agreements > 0]
    agreements = agreements[agreements > 0]
    # Fit counts most, and more for each side that both tiles saw: any two pieces that fill the overlap fit perfectly.
    # The score keeps a faint near-duplicate from taking the partner of a confident box.
    strengths = agreements**4 * 2.0 ** (~cut[pairs].any(1)).sum(1) * detections.scores[pairs[:, 1]]
    pairs = pairs[np.argsort(-strengths, kind="stable")]
    objects = _link(boxes, tiles, whole, pairs, threshold)

    order = np.argsort(objects, kind="stable")
    coarse = ~is_inner.any(1)
    return _fuse(detections[order], objects[order], cut[order], own_windows[order], coarse[order], margin).best_first()
