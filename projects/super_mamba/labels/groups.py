"""Which images belong on one side of a split: the frames of one video, and near-duplicates."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..media.sequences import find_sequences
from ..media.similarity import near_duplicates, signatures
from .scenes import Scene

NEIGHBOURING_FRAMES = 0.4  # the least similarity of two images with consecutive numbers
_FRAME_NAME = re.compile(r"frame[ _-]?\d|_(mp4|mov|avi)-\d", re.IGNORECASE)


def _numbered_neighbours(scenes: Sequence[Scene], vectors: np.ndarray) -> Iterator[tuple[int, int]]:
    """Link numbered images that follow each other: all, if they look or are named like a video, or else like ones."""
    indices = {scene.path: index for index, scene in enumerate(scenes) if vectors[index].any()}
    for files in find_sequences(list(indices)):
        pairs = list(pairwise(map(indices.__getitem__, files)))
        are_alike = [vectors[first] @ vectors[second] >= NEIGHBOURING_FRAMES for first, second in pairs]
        is_video = 2 * sum(are_alike) > len(pairs) or _FRAME_NAME.search(files[0].stem)
        yield from (pair for pair, is_alike in zip(pairs, are_alike, strict=True) if is_alike or is_video)


def _of_one_origin(scenes: Sequence[Scene]) -> Iterator[tuple[int, int]]:
    """Link the frames that labels give one video, and the augmented copies that Roboflow names a_jpg.rf.<hash>."""
    firsts: dict[str, int] = {}
    for index, scene in enumerate(scenes):
        original, is_copy, _ = scene.path.name.partition(".rf.")
        if origin := scene.sequence or (is_copy and original):
            yield firsts.setdefault(origin, index), index


def related_groups(scenes: Sequence[Scene]) -> list[list[int]]:
    """Divide the scenes' indices into groups."""
    vectors = signatures([scene.path for scene in scenes])
    pairs = np.array([*_of_one_origin(scenes), *_numbered_neighbours(scenes, vectors)], int).reshape(-1, 2)
    pairs = np.concatenate([pairs, near_duplicates(vectors)])
    links = coo_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(len(scenes),) * 2)
    groups = defaultdict(list)
    for index, group in enumerate(connected_components(links, directed=False)[1].tolist()):
        groups[group].append(index)
    return list(groups.values())
