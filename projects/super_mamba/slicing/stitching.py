"""The default merge, which knows the tile that each box came from.

Two boxes can be compared only where both tiles looked, so that is where they are compared. The best matches are
linked first, and an object takes at most one box from each tile: what one tile told apart stays apart.
"""

from dataclasses import replace

import numpy as np
from numpy import ndarray

from ..jit import cached_njit
from ..structures import Instances
from ..structures.overlap import overlapping_pairs
from ..structures.rectangles import smallest_rectangles
from ..structures.shapes import area, overlap, shape_at, shared_area, weighted_sums, within

OUTWARD = np.array([-1, -1, 1, 1])  # the direction in which each side of a box grows
CREDIBLE = 0.25  # a box with less than this share of its object's best score does not shape the result
UNFINISHED = 0.5  # the share of its score that is left to a piece whose continuation no tile found


@cached_njit(nogil=True)
def _agreements(
    boxes: ndarray, found: ndarray, tiles: ndarray, windows: ndarray, whole: ndarray, pairs: ndarray, threshold: float
) -> ndarray:
    """Give each pair's IoU within both of its tiles, or 0 if it cannot be one object.

    In `boxes`, pieces reach past their tiles' edges. `found` has them as they were detected.
    """
    agreements = np.zeros(len(pairs))
    for index in range(len(pairs)):
        i, j = pairs[index]
        if tiles[i] == tiles[j]:
            continue
        a = within(shape_at(boxes, i), shape_at(windows, j))
        b = within(shape_at(boxes, j), shape_at(windows, i))
        if not shared_area(a, b, 0.0):
            continue
        if whole[i] and whole[j]:
            match = overlap(a, b, False)
        elif whole[i] or whole[j]:
            match = shared_area(a, b, 0.0) / area(b if whole[i] else a, 0.0)  # the share of the piece in the whole box
            # An object that is thinner than the margin is a small share of its widened piece.
            match = max(match, overlap(shape_at(found, i), shape_at(found, j), False))
        else:
            # The upright box of a slanted object's piece is smaller than that piece of its box, so those match loosely.
            match = overlap(a, b, True) * (2 if boxes.ndim == 2 else 1)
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
            min(first, second) >= 0 and overlap(shape_at(boxes, first), shape_at(boxes, second), False) < threshold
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
    scores = best.scores * np.where(unfinished, UNFINISHED, 1)

    whole = sharp & ~(cut | goes_on).any(1)
    # The shrunk image's box is the last resort, since the tiles see more sharply.
    whole |= credible & coarse & (unfinished & ~in_any(whole))[owners]
    weights = detections.scores * whole
    total = np.add.reduceat(weights, starts)
    seen = total > 0
    sums = weighted_sums(detections.shapes, weights, owners, best.shapes)
    if not detections.is_oriented:
        sums[~seen] = (reach * OUTWARD)[~seen]
    elif (is_piece := sharp & ~seen[owners]).any():
        corner_owners = ((~seen).cumsum() - 1)[owners[is_piece]].repeat(4)
        sums[~seen] = smallest_rectangles(detections.quads[is_piece].reshape(-1, 2), corner_owners)
    scores[seen] = np.maximum.reduceat(weights, starts)[seen]
    return replace(best.with_mean_shapes(sums, np.where(seen, total, 1)), scores=scores)


def _reaching_out(detections: Instances, cut: ndarray, widened: ndarray, margin: float) -> Instances:
    """Move the `cut` sides of pieces out to their `widened` tiles. Of an oriented box, the corners near there move."""
    if not detections.is_oriented:
        return detections.with_shapes(np.where(cut, widened, detections.boxes))
    quads = detections.quads.copy()
    for side, outward in enumerate(OUTWARD):
        values = quads[..., side % 2]
        gaps = (widened[:, side, None] - values) * outward
        values += np.where(cut[:, side, None] & (gaps > 0) & (gaps <= 2 * margin), gaps * outward, 0)
    return detections.with_shapes(quads)


def stitch(
    detections: Instances, windows: ndarray, margin: float, threshold: float, agnostic: bool = False
) -> Instances:
    """Merge the tiles' detections within each label, or with `agnostic` over all. The result is best first.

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
    reaching = _reaching_out(detections, cut, widened, margin)
    boxes = reaching.shapes

    pairs = overlapping_pairs(reaching.without_classes() if agnostic else reaching)
    agreements = _agreements(boxes, detections.shapes, tiles, widened, whole, pairs, threshold)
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
