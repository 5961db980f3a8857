"""A detector on the fused kernels. Its box tower runs only around the points that score high enough."""

import math
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy import ndarray

from ...jit import cached_njit
from ...ops.cpu.launch import thread_count
from ...structures import Instances
from ...structures.box_coding import decode_boxes
from ...structures.selection import Candidates, Selection
from .kernels.operands import SCRATCH_BYTES
from .runnable import Plan, aligned_bytes

SIZES_REMEMBERED = 64


class Head(NamedTuple):
    """What it takes to feed a detector and to read its outputs."""

    size_multiple: int
    classes: int
    bins: int  # of each side's distance
    is_oriented: bool


def least_logit(selection: Selection) -> float:
    score = min(selection.least_score, 1 - 1e-9)
    return math.log(score / (1 - score)) if score > 0 else -math.inf


@cached_njit(nogil=True)
def _feed(image: ndarray, levels: ndarray, padded: ndarray) -> None:
    """Look up rows of bytes in `levels` [bands or 1, 256], and put zeros to the right and below."""
    padded[len(image) :] = 0
    for y in range(len(image)):
        for band in range(len(levels)):
            for x in range(band, image.shape[1], len(levels)):
                padded[y, np.uint64(x)] = levels[band, image[y, np.uint64(x)]]
        padded[y, image.shape[1] :] = 0


class FusedNetwork:
    """Runs the plans that `plan_for` makes for a padded height, width and number of bands."""

    def __init__(self, plan_for: Callable[[int, int, int], Plan], head: Head, selection: Selection) -> None:
        self.plan_for = lru_cache(SIZES_REMEMBERED)(plan_for)
        self.head = head
        self.selection = selection
        self._least_logit = np.float32(least_logit(selection))
        self._memory = np.empty((0, 0), np.uint8)
        self._scratch = np.empty((0, 0), np.uint8)
        self._lock = threading.Lock()  # all calls share that memory

    def _candidates(self, memory: ndarray, plan: Plan) -> Candidates:
        """Decode the points that the box tower ran on."""
        _, classes, bins, is_oriented = self.head
        by_level = []
        first_point = 0
        for logits_offset, sides_offset, count in plan.outputs.tolist():
            logits = np.ndarray((count, classes), np.float32, memory, logits_offset)
            sides = np.ndarray((count, 4 * (bins + is_oriented)), np.float32, memory, sides_offset)
            points = np.unique(np.flatnonzero(logits > self._least_logit) // classes)
            by_level.append((logits[points], sides[points], points + first_point))
            first_point += count
        all_logits, all_sides, chosen = map(np.concatenate, zip(*by_level, strict=True))
        boxes = decode_boxes(all_sides, plan.points[chosen], plan.strides[chosen], bins)
        return Candidates(boxes, 1 / (1 + np.exp(-all_logits.clip(min=-80))))

    def padded_shape(self, images: ndarray) -> tuple[int, ...]:
        multiple = self.head.size_multiple
        return *(-(-side // multiple) * multiple for side in images.shape[1:3]), images.shape[3]

    def __call__(self, images: ndarray) -> list[Instances]:
        count, height, width, bands = images.shape
        padded_height, padded_width, _ = self.padded_shape(images)
        detections = []
        with self._lock:
            plan = self.plan_for(padded_height, padded_width, bands)
            threads = thread_count()
            shape = min(count, threads), plan.program.memory_bytes
            if shape[0] > self._memory.shape[0] or shape[1] > self._memory.shape[1]:
                self._memory = aligned_bytes(*shape)
            if threads > len(self._scratch):
                self._scratch = aligned_bytes(threads, SCRATCH_BYTES)
            for first in range(0, count, threads):
                group = images[first : first + threads]
                memories = list(self._memory[: len(group)])
                for image, memory in zip(group, memories, strict=True):
                    padded = np.ndarray((padded_height, padded_width * bands), plan.levels.dtype, memory)
                    _feed(np.require(image, requirements=["C", "W"]).reshape(height, -1), plan.levels, padded)
                plan.program.run(memories, threads // len(group), self._scratch)
                detections += [self.selection(self._candidates(memory, plan), height, width) for memory in memories]
        return detections
