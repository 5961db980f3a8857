"""Finding near-duplicate images: copies at another size, quality or brightness, and neighbouring frames of a video."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import batched
from pathlib import Path

import cv2
import numpy as np

from ..console import tracked
from ..errors import InputError
from ..threads import default_thread_count
from .images import PillowFile
from .opening import opened
from .rasters import Raster

NEAR_DUPLICATE = 0.75  # the least similarity. A copy has about 1, and one that is shifted by 4% about 0.8.
THUMBNAIL = 32
FREQUENCIES = 16  # on each axis
_WEIGHTS = np.hypot(*np.mgrid[:FREQUENCIES, :FREQUENCIES], dtype=np.float32).ravel() ** 0.5  # fine patterns are fainter
_PATCH = 64
ROUNDS = 16
BLOCK = 512


def _thumbnail(raster: Raster) -> np.ndarray:
    """Shrink an image to a grey square. Of a large one, only a patch in each of the square's pixels is read."""
    if min(raster.width, raster.height) < 2 * THUMBNAIL * _PATCH:
        pixels = np.ma.filled(raster.read((0, 0, raster.width, raster.height))[..., :3], 0).astype(np.float32)
        return np.atleast_3d(cv2.resize(pixels, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)).mean(2)
    centres = (np.arange(THUMBNAIL) + 0.5) / THUMBNAIL
    lefts, tops = ((centres * side - _PATCH / 2).astype(int).tolist() for side in (raster.width, raster.height))
    patches = (raster.read((left, top, left + _PATCH, top + _PATCH))[..., :3] for top in tops for left in lefts)
    return np.array([np.ma.filled(patch, 0).mean() for patch in patches], np.float32).reshape(THUMBNAIL, THUMBNAIL)


def _signature(path: Path) -> np.ndarray:
    with suppress(InputError), opened(path) as file:  # whatever needs its pixels will name a damaged file
        if isinstance(file, PillowFile):
            file.draft(2 * THUMBNAIL)
        thumbnail = np.nan_to_num(_thumbnail(next(file.rasters(None))), posinf=0, neginf=0)
        detail = thumbnail - cv2.GaussianBlur(thumbnail, (0, 0), 2)  # any two skies share their broadest shapes
        if abs(detail).max() > 1e-4 * abs(thumbnail).max():
            # Bright spots are capped, or two seas with a ship in one place would pass for one.
            capped = np.tanh(detail / (np.median(abs(detail)) + abs(detail).max() / 300))
            pattern = cv2.dct(capped)[:FREQUENCIES, :FREQUENCIES].ravel() * _WEIGHTS
            return pattern / (np.linalg.norm(pattern) or 1)
    return np.zeros_like(_WEIGHTS)


def signatures(paths: Sequence[Path]) -> np.ndarray:
    """Give a unit vector for each image. The product of two is their similarity. A blank image is like none."""
    found = np.empty((len(paths), len(_WEIGHTS)), np.float32)
    with ThreadPoolExecutor(default_thread_count()) as threads:
        for indices in tracked(list(batched(range(len(paths)), BLOCK)), "Comparing images, in blocks:"):
            found[list(indices)] = list(threads.map(_signature, (paths[index] for index in indices)))
    return found


def similarities(vectors: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return np.array([vectors[first] @ vectors[second] for first, second in pairs.tolist()])


def near_duplicates(vectors: np.ndarray, sides: np.ndarray | None = None) -> np.ndarray:
    """Give pairs [count, 2] of indices of similar signatures: enough to link each group, and not every pair in it.

    With `sides`, which has a number for each image, a pair is an image and a like one on another side.

    Each round sorts the images by the signs of random projections, which brings like ones together, and compares
    them only within blocks. So the time is linear, though among 100,000 images a barely similar pair may be missed.
    """
    random = np.random.default_rng(0)
    bits = max(math.ceil(math.log2(max(len(vectors), 1))), 1)
    pairs = [np.empty((0, 2), int)]
    for _ in range(ROUNDS):
        signs = vectors @ random.standard_normal((vectors.shape[1], bits), np.float32) > 0
        order = np.lexsort((random.random(len(vectors)), signs @ 2 ** np.arange(bits)))
        for start in range(0, len(order), BLOCK):
            block = order[start : start + BLOCK]
            may_pair = np.tri(len(block), k=-1, dtype=bool) if sides is None else sides[block, None] != sides[block]
            products = vectors[block] @ vectors[block].T * may_pair
            has_partner = products.max(1) >= NEAR_DUPLICATE
            pairs.append(np.column_stack([block, block[products.argmax(1)]])[has_partner])
    return np.unique(np.concatenate(pairs), axis=0)
