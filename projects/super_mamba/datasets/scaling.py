"""Choosing the images' scale and the training crops' size from the labelled objects. Sides are the longer ones."""

import math

import numpy as np

from ..errors import InputError
from ..identity import folded
from ..labels.scenes import Split

CROP_SIZE = 256
MAX_CROP_SIZE = 640
# A mosaic's crops must hold whole objects. Images shrink if more than 5% of the objects are longer than this.
LONGEST_USUAL_SIDE = CROP_SIZE // 2
# But the smallest 5% of the objects, and each class's median, do not shrink below the finest stride.
LEAST_LEARNABLE_SIDE = 8
# Images are enlarged until each common class's median reaches this. Boxes of under two strides fit badly.
LEAST_USUAL_SIDE = 14
COMMON_CLASS_SHARE = 0.05
MAX_ENLARGEMENT = 4
# A scale in this range is not worth the blur and the time of resizing.
NEARLY_ONE = 0.9, 1.2


def object_sides(split: Split) -> np.ndarray:
    """Give the longer side of every object. A split must have objects to be trained or validated on."""
    corners = np.array([box.corners for scene in split.scenes for box in scene.boxes if not box.ignored])
    if not len(corners):
        raise InputError(f"{split.path} has no labelled objects.")
    return (corners[:, 2:] - corners[:, :2]).max(1)


def choose_scale(split: Split) -> float:
    """Enlarge tiny objects, and shrink large ones to fit the crops. Where both are present, the small ones win."""
    sides = object_sides(split).clip(min=0.1)
    names = [folded(str(box.name)) for scene in split.scenes for box in scene.boxes if not box.ignored]
    _, labels, counts = np.unique(names, return_inverse=True, return_counts=True)
    medians = np.array([np.median(sides[labels == label]) for label in range(len(counts))])
    is_common = counts >= min(COMMON_CLASS_SHARE * len(sides), float(counts.max()))

    for_usual = np.clip(LEAST_USUAL_SIDE / medians[is_common].min(), 1, MAX_ENLARGEMENT)
    for_large = LONGEST_USUAL_SIDE / np.percentile(sides, 95)
    for_small = LEAST_LEARNABLE_SIDE / min(np.percentile(sides, 5), medians.min())
    scale = float(min(for_usual, max(for_large, for_small)))
    return 1.0 if NEARLY_ONE[0] < scale < NEARLY_ONE[1] else round(scale, 3)


def choose_crop_size(split: Split, scale: float) -> int:
    """Give the side of a training sample, half of which holds nearly any object at this scale."""
    needed = 2 * NEARLY_ONE[0] * scale * np.percentile(object_sides(split), 95)
    return int(np.clip(64 * math.ceil(needed / 64), CROP_SIZE, MAX_CROP_SIZE))
