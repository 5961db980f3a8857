"""Every point's box and scores from a YOLO head, which does the decoding itself."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .yolov8 import SmallObjectHead, by_point, point_grid


def predict_points(head: Any, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Give float32 boxes [batch, points, 4 or 5] and scores [batch, points, classes], from the neck's maps."""
    is_ours = isinstance(head, SmallObjectHead)
    outputs = head.head_module.run_towers(maps) if is_ours else head(maps)
    with torch.autocast(maps[0].device.type, enabled=False):
        points, strides = point_grid(head, outputs[0])
        if is_ours:
            logits, sides = (by_point(levels).float() for levels in outputs)
            return head.decode(sides, points, strides), logits.sigmoid()
        # MMYOLO's heads may have several anchors at a point, and an objectness.
        logits, offsets, *objectness = (
            by_point(levels).reshape(maps[0].shape[0], -1, size).float()
            for levels, size in zip(outputs, (head.num_classes, 4, 1), strict=False)
        )
        scores = logits.sigmoid() * objectness[0].sigmoid() if objectness else logits.sigmoid()
        return head.bbox_coder.decode(points[None], offsets, strides[:, 0]), scores
