"""From a folded detector to its network on the fused kernels."""

from functools import partial
from typing import Any

import numpy as np
import torch

from ...models.heads.yolov8 import point_grid
from ...ops.cpu.launch import as_array
from ...structures.selection import Selection
from ..dense import size_multiple
from .network import FusedNetwork, Head, least_logit
from .program import link
from .runnable import Plan
from .tracing import Tracer


def _trace(model: Any, dtype: torch.dtype, threshold: float, packed_weights: dict, *shape: int) -> Plan:
    head = model.bbox_head
    tracer = Tracer(packed_weights, dtype)
    image = tracer.new_map(1, *shape)
    outputs = []
    with torch.inference_mode(), torch.autocast("cpu", enabled=False), tracer:
        maps = model.extract_feat(image.permute(0, 3, 1, 2))[: head.num_levels]
        for x, class_tower, box_tower in zip(maps, head.head_module.cls_preds, head.head_module.reg_preds, strict=True):
            logits = class_tower(x)
            tracer.chosen_pixels = tracer.pixels_above(logits, threshold)
            outputs += [tracer.buffer(logits), tracer.buffer(box_tower(x))]
            tracer.chosen_pixels = None
    for buffer in outputs:
        buffer.wide = True
    program = link(tracer.instructions, tracer.buffer(image), outputs)
    offsets = np.reshape([buffer.offset for buffer in outputs], (-1, 2))
    places = np.column_stack([offsets, [x.shape[2] * x.shape[3] for x in maps]])
    levels = (torch.arange(256) - model.data_preprocessor.mean.view(-1, 1)) / model.data_preprocessor.std.view(-1, 1)
    return Plan(program, as_array(levels.to(dtype)), places, *map(as_array, point_grid(head, maps)))


def fused_network(model: Any, dtype: torch.dtype) -> FusedNetwork:
    """Take a model with a `SmallObjectHead`. Running one with an operator that has no kernel raises `Unsupported`."""
    head = model.bbox_head
    selection = Selection.of(head.test_cfg)
    facts = Head(size_multiple(model), head.num_classes, head.head_module.reg_max, head.is_oriented)
    return FusedNetwork(partial(_trace, model, dtype, least_logit(selection), {}), facts, selection)
