"""A detector on the fused kernels. Its box tower runs only around the points that score high enough."""

import threading
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from ...jit import cached_njit
from ...models.heads.yolov8 import point_grid
from ...ops.numba_launch import as_array, thread_count
from ...structures import Instances
from ...structures.selection import Candidates, Selection
from . import kernels
from .instructions import Buffer
from .program import Program
from .tracing import Tracer

SIZES_REMEMBERED = 64


class _Level(NamedTuple):
    logits: Buffer
    sides: Buffer
    first_point: int  # its place among the points of all levels


class _Plan(NamedTuple):
    """All that is worked out once for each size of image."""

    program: Program
    levels: list[_Level]
    points: Tensor
    strides: Tensor


@cached_njit(nogil=True)
def _feed(image: ndarray, levels: ndarray, padded: ndarray) -> None:
    """Look up rows of bytes in the bfloat16 `levels` [bands or 1, 256], and put zeros to the right and below."""
    padded[len(image) :] = 0
    for y in range(len(image)):
        for band in range(len(levels)):
            for x in range(band, image.shape[1], len(levels)):
                padded[y, np.uint64(x)] = levels[band, image[y, np.uint64(x)]]
        padded[y, image.shape[1] :] = 0


def _floats(memory: ndarray, buffer: Buffer) -> ndarray:
    return memory[buffer.offset : buffer.offset + 4 * buffer.size].view(np.float32)


class FusedNetwork:
    """Runs a folded model with a `SmallObjectHead`. One with an operator that has no kernel raises `Unsupported`."""

    def __init__(self, model: Any, selection: Selection) -> None:
        self._model = model
        self._selection = selection
        self._least_logit = torch.tensor(float(selection.least_score), dtype=torch.float64).logit().item()
        preprocessor = model.data_preprocessor
        levels = (torch.arange(256) - preprocessor.mean.view(-1, 1)) / preprocessor.std.view(-1, 1)
        self._levels = as_array(levels.bfloat16())
        self._multiple = max(preprocessor.pad_size_divisor, *model.bbox_head.featmap_strides)
        self._packed_weights: dict = {}
        self._plan = lru_cache(SIZES_REMEMBERED)(self._trace)
        self._memory = np.empty((0, 0), np.uint8)
        self._scratch = np.empty((0, 0), np.uint8)
        self._lock = threading.Lock()  # all calls share that memory

    def _trace(self, height: int, width: int, bands: int) -> _Plan:
        head = self._model.bbox_head
        tracer = Tracer(self._packed_weights)
        image = tracer.new_map(1, height, width, bands)
        levels = []
        point_count = 0
        with torch.inference_mode(), torch.autocast("cpu", enabled=False), tracer:
            maps = self._model.extract_feat(image.permute(0, 3, 1, 2))[: head.num_levels]
            towers = zip(maps, head.head_module.cls_preds, head.head_module.reg_preds, strict=True)
            for x, class_tower, box_tower in towers:
                logits = class_tower(x)
                tracer.chosen_pixels = tracer.pixels_above(logits, self._least_logit)
                levels.append(_Level(tracer.buffer(logits), tracer.buffer(box_tower(x)), point_count))
                tracer.chosen_pixels = None
                point_count += x.shape[2] * x.shape[3]
        outputs = [buffer for level in levels for buffer in (level.logits, level.sides)]
        for buffer in outputs:
            buffer.wide = True
        return _Plan(Program(tracer.instructions, tracer.buffer(image), outputs), levels, *point_grid(head, maps))

    def _candidates(self, memory: ndarray, plan: _Plan) -> Candidates:
        """Have the head decode the points that the box tower ran on."""
        head = self._model.bbox_head
        by_level = []
        for level in plan.levels:
            logits = _floats(memory, level.logits).reshape(-1, head.num_classes)
            sides = _floats(memory, level.sides).reshape(len(logits), -1)
            points = np.unique(np.flatnonzero(logits > np.float32(self._least_logit)) // head.num_classes)
            by_level.append((logits[points], sides[points], points + level.first_point))
        all_logits, all_sides, chosen = (torch.from_numpy(np.concatenate(x)) for x in zip(*by_level, strict=True))
        boxes = head.decode(all_sides, plan.points[chosen], plan.strides[chosen])
        return Candidates(boxes.numpy(), all_logits.sigmoid().numpy())

    def __call__(self, images: ndarray) -> list[Instances]:
        count, height, width, bands = images.shape
        padded_height, padded_width = (-(-side // self._multiple) * self._multiple for side in (height, width))
        threads = thread_count()
        detections = []
        with self._lock:
            plan = self._plan(padded_height, padded_width, bands)
            program = plan.program
            shape = min(count, threads), program.memory_bytes
            if shape[0] > self._memory.shape[0] or shape[1] > self._memory.shape[1]:
                self._memory = torch.empty(shape, dtype=torch.uint8).numpy()  # PyTorch aligns it to a cache line
            if threads > len(self._scratch):
                self._scratch = torch.zeros(threads, kernels.SCRATCH_BYTES, dtype=torch.uint8).numpy()
            for first in range(0, count, threads):
                group = images[first : first + threads]
                memories = list(self._memory[: len(group)])
                for image, memory in zip(group, memories, strict=True):
                    padded = memory[: 2 * padded_height * padded_width * bands].view(np.uint16)
                    _feed(
                        np.ascontiguousarray(image).reshape(height, -1), self._levels, padded.reshape(padded_height, -1)
                    )
                kernels.run(
                    program.settings, program.operands(memories), threads // len(group), self._scratch.ctypes.data
                )
                detections += [self._selection(self._candidates(memory, plan), height, width) for memory in memories]
        return detections
