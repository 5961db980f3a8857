"""The default merge, which knows the tile that each box came from.

Two boxes can be compared only where both tiles looked, so that is where they are compared. The best matches are
linked first, and an object takes at most one box from each tile: what one tile told apart stays apart.
"""

import numpy as np
from numba import njit
from numpy import ndarray

from ..jit import cached_njit
from .neighbours import box_at, overlap, overlapping_pairs

OUTWARD = np.array([-1, -1, 1, 1])  # the direction in which each side of a box grows
CREDIBLE = 0.25  # a box with less than this share of its object's best score does not shape the result
UNFINISHED = 0.5  # the share of its score that is left to a piece whose continuation no tile found


@njit(inline="always")
def _inside(box: tuple, window: tuple) -> tuple:
    return max(box[0], window[0]), max(box[1], window[1]), min(box[2], window[2]), min(box[3], window[3])


@cached_njit(nogil=True)
def _agreements(
    boxes: ndarray, tiles: ndarray, windows: ndarray, whole: ndarray, pairs: ndarray, threshold: float
) -> ndarray:
    """Each pair's IoU within both of its tiles, or 0 if it cannot be one object."""
    agreements = np.zeros(len(pairs))
    for index in range(len(pairs)):
        i, j = pairs[index, 0], pairs[index, 1]
        if tiles[i] == tiles[j]:
            continue
        a, b = _inside(box_at(boxes, i), box_at(windows, j)), _inside(box_at(boxes, j), box_at(windows, i))
        # The box of a piece of a slanted object is smaller than that piece of its box, so pieces match loosely.
        if whole[i] and whole[j]:
            match = overlap(a, b, False)
        elif whole[i] or whole[j]:
            match = overlap(_inside(a, b), b if whole[i] else a, False)  # the share of the piece in the whole box
        else:
            match = 2 * overlap(a, b, True)
        if match >= threshold:
            agreements[index] = overlap(a, b, False)
    return agreements


@cached_njit(nogil=True)
def _link(boxes: ndarray, tiles: ndarray, whole: ndarray, pairs: ndarray, threshold: float) -> ndarray:
    """Each box's object, as the index of one of its boxes. `pairs` are best first."""
    objects, sizes = np.arange(len(boxes)), np.ones(len(boxes), np.int64)
    ring = np.arange(len(boxes))  # leads round the boxes of an object
    seen_whole = np.where(whole, objects, -1)  # a whole box of each object
    held = set(enumerate(tiles))  # each object with each of its tiles
    for index in range(len(pairs)):
        a, b = objects[pairs[index, 0]], objects[pairs[index, 1]]
        if sizes[a] < sizes[b]:  # only the smaller's boxes are visited
            a, b = b, a
        first, second = seen_whole[a], seen_whole[b]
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
            objects[box], box = a, ring[box]
        ring[a], ring[b] = ring[b], ring[a]
        sizes[a], seen_whole[a] = sizes[a] + sizes[b], first if first >= 0 else second
    return objects


def _fuse(rows: ndarray, objects: ndarray, cut: ndarray, own: ndarray, coarse: ndarray, margin: float) -> ndarray:
    """One row for each object. `rows` are grouped by object, best first, and `own` is each one's tile.

    `cut` marks the sides that touch an inner edge, and `coarse` the rows that come from the shrunk image.
    """
    begins = np.diff(objects, prepend=-1) > 0
    starts, of = np.flatnonzero(begins), begins.cumsum() - 1
    fused, scores = rows[starts], rows[:, 4]
    credible = scores >= CREDIBLE * fused[of, 4]
    sharp = credible & ~coarse

    def in_any(flags: ndarray) -> ndarray:
        return np.logical_or.reduceat(flags, starts)

    reach = np.maximum.reduceat(np.where(sharp[:, None], rows[:, :4] * OUTWARD, -np.inf), starts)
    goes_on = reach[of] - own * OUTWARD > margin  # another tile saw the object beyond this side of the box's tile
    ends_here = sharp[:, None] & ~cut & (reach[of] - rows[:, :4] * OUTWARD <= margin)
    unfinished = ~in_any(ends_here).all(1)
    fused[:, :4] = reach * OUTWARD
    fused[unfinished, 4] *= UNFINISHED

    whole = sharp & ~(cut | goes_on).any(1)
    # The shrunk image's box is the last resort, since the tiles see more sharply.
    whole |= credible & coarse & (unfinished & ~in_any(whole))[of]
    weights = scores * whole
    total = np.add.reduceat(weights, starts)
    seen = total > 0
    fused[seen, :4] = np.add.reduceat(rows[:, :4] * weights[:, None], starts)[seen] / total[seen, None]
    fused[seen, 4] = np.maximum.reduceat(weights, starts)[seen]
    return fused


def stitch(rows: ndarray, tiles: ndarray, windows: ndarray, margin: float, threshold: float) -> ndarray:
    """Merge rows of corners, score and label, within each label. The result is best first.

    An object that some tiles saw whole gets the mean of their boxes, weighted by score. One that all saw in pieces
    gets the box around the pieces.

    Args:
        tiles: Each row's index into `windows`.
        windows: The corners of every tile, and of the image if it was also seen whole.
        margin: A box that ends within this many pixels of its tile's inner edge is a piece.
        threshold: The least overlap of two boxes of one object.
    """
    order = np.argsort(-rows[:, 4], kind="stable")
    rows, tiles = rows[order], tiles[order]
    own = windows[tiles]
    is_inner = own != np.append(windows[:, :2].min(0), windows[:, 2:].max(0))
    cut = is_inner & ((own - rows[:, :4]) * OUTWARD <= margin)
    # Pieces and tiles reach a little past their edges, so that they meet even where tiles do not overlap.
    whole, widened = ~cut.any(1), own + margin * OUTWARD
    boxes = np.where(cut, widened, rows[:, :4])

    pairs = overlapping_pairs(boxes, rows[:, 5])
    agreements = _agreements(boxes, tiles, widened, whole, pairs, threshold)
    pairs, agreements = pairs[agreements > 0], agreements[agreements > 0]
    # Fit counts most, and more for each side that both tiles saw: any two pieces that fill the overlap fit perfectly.
    # The score keeps a faint near-duplicate from taking the partner of a confident box.
    strengths = agreements**4 * 2.0 ** (~cut[pairs].any(1)).sum(1) * rows[pairs[:, 1], 4]
    pairs = pairs[np.argsort(-strengths, kind="stable")]
    objects = _link(boxes, tiles, whole, pairs, threshold)

    order = np.argsort(objects, kind="stable")
    fused = _fuse(rows[order], objects[order], cut[order], own[order], ~is_inner.any(1)[order], margin)
    return fused[np.argsort(-fused[:, 4], kind="stable")]
