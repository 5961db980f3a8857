"""A detector on the fused kernels. Its box tower runs only around the points that score high enough."""

import threading
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy import ndarray
from scipy.special import expit, logit, softmax

from ...jit import cached_njit
from ...ops.numba_launch import as_array, thread_count
from ..boxes import Candidates, Selection
from . import kernels
from .instructions import Buffer
from .program import Program
from .tracing import Tracer

SIZES_REMEMBERED = 64


class _Level(NamedTuple):
    logits: Buffer
    sides: Buffer
    columns: int
    stride: int


@cached_njit(nogil=True)
def _feed(image: ndarray, levels: ndarray, padded: ndarray) -> None:
    """Rows of bytes become their bfloat16 `levels` [bands or 1, 256], with zeros to the right and below."""
    padded[len(image) :] = 0
    for y in range(len(image)):
        for band in range(len(levels)):
            for x in range(band, image.shape[1], len(levels)):
                padded[y, np.uint64(x)] = levels[band, image[y, np.uint64(x)]]
        padded[y, image.shape[1] :] = 0


def _floats(memory: ndarray, buffer: Buffer) -> ndarray:
    return memory[buffer.offset : buffer.offset + 4 * buffer.size].view(np.float32)


class FusedNetwork:
    """`model` is folded and has a `SmallObjectHead`. One with an operator that has no kernel raises `Unsupported`."""

    def __init__(self, model: Any, selection: Selection) -> None:
        self._model, self._selection = model, selection
        self._least_logit = float(logit(selection.score_thr))
        preprocessor = model.data_preprocessor
        levels = (torch.arange(256) - preprocessor.mean.view(-1, 1)) / preprocessor.std.view(-1, 1)
        self._levels = as_array(levels.bfloat16())
        self._multiple = preprocessor.pad_size_divisor
        self._packed_weights: dict = {}
        self._program = lru_cache(SIZES_REMEMBERED)(self._trace)
        self._memory, self._scratch = np.empty((0, 0), np.uint8), np.empty((0, 0), np.uint8)
        self._lock = threading.Lock()  # all calls share that memory

    def _trace(self, height: int, width: int, bands: int) -> tuple[Program, list[_Level]]:
        head, tracer, levels = self._model.bbox_head.head_module, Tracer(self._packed_weights), []
        image = tracer.new_map(1, height, width, bands)
        with torch.inference_mode(), torch.autocast("cpu", enabled=False), tracer:
            maps = self._model.extract_feat(image.permute(0, 3, 1, 2))
            for x, classes, boxes, stride in zip(
                maps, head.cls_preds, head.reg_preds, head.featmap_strides, strict=True
            ):
                logits = classes(x)
                tracer.chosen_pixels = tracer.pixels_above(logits, self._least_logit)
                levels.append(_Level(tracer.buffer(logits), tracer.buffer(boxes(x)), x.shape[3], stride))
                tracer.chosen_pixels = None
        outputs = [buffer for level in levels for buffer in (level.logits, level.sides)]
        for buffer in outputs:
            buffer.wide = True
        return Program(tracer.instructions, tracer.buffer(image), outputs), levels

    def _candidates(self, memory: ndarray, levels: list[_Level]) -> Candidates:
        head, found = self._model.bbox_head.head_module, []
        for level in levels:
            logits = _floats(memory, level.logits).reshape(-1, head.num_classes)
            points = np.unique(np.flatnonzero(logits > np.float32(self._least_logit)) // head.num_classes)
            centres = np.stack([points % level.columns, points // level.columns] * 2, 1) + 0.5
            sides = _floats(memory, level.sides).reshape(-1, 4, head.reg_max)[points]
            found.append((centres, sides, logits[points], np.full((len(points), 1), level.stride)))
        centres, sides, logits, strides = map(np.concatenate, zip(*found, strict=True))
        distances = softmax(sides, 2) @ np.arange(head.reg_max, dtype=np.float32)
        return Candidates(((centres + distances * (-1, -1, 1, 1)) * strides).astype(np.float32), expit(logits))

    def __call__(self, images: ndarray) -> list[ndarray]:
        count, height, width, bands = images.shape
        padded_height, padded_width = (-(-side // self._multiple) * self._multiple for side in (height, width))
        threads, found = thread_count(), []
        with self._lock:
            program, levels = self._program(padded_height, padded_width, bands)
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
                found += [self._selection(self._candidates(memory, levels), height, width) for memory in memories]
        return found
