"""A head for oriented boxes, on any of our head modules."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmdet.registry import MODELS
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn import functional as F

from ...structures.mmdetection import to_instance_data
from ...structures.selection import Candidates, Selection
from .assigner import Boxes
from .probiou import probiou
from .yolov8 import SmallObjectHead, by_point, point_grid


def encode_shapes(rectangles: Tensor) -> Tensor:
    """Give the four numbers that say how each rectangle lies in its upright bounds. Equal rectangles have equal codes.

    The first two are the log of the width over the height, as a vector at twice the angle. They vanish for a square,
    which has no long side. The last two are a unit vector at four times the angle, which a square has too.
    """
    _, _, width, height, angle = rectangles.unbind(-1)
    elongation = (width / height).log()
    double = 2 * angle
    return torch.stack([elongation * double.cos(), elongation * double.sin(), (4 * angle).cos(), (4 * angle).sin()], -1)


@MODELS.register_module()
class OrientedHead(SmallObjectHead):
    """Predicts each object's upright bounds, as `SmallObjectHead` does, and a code for the rectangle inside them.

    Neither jumps as an object turns, so no angle is a special case, and upright weights are a good start.

    Args:
        overlap_weight: The weight of the loss on the rectangles' ProbIoU.
        shape_weight: The weight of the loss on the codes, which gives near-squares their angles.
    """

    is_oriented = True

    def __init__(
        self, head_module: dict, overlap_weight: float = 12.0, shape_weight: float = 1.0, **settings: Any
    ) -> None:
        super().__init__(dict(head_module, oriented=True), **settings)
        self.overlap_weight = overlap_weight
        self.shape_weight = shape_weight

    def box_losses(
        self, sides: Tensor, points: Tensor, strides: Tensor, truth: Boxes, weights: Tensor
    ) -> dict[str, Tensor]:
        rectangles: Any = truth.rectangles
        overlaps = probiou(self.decode(sides, points, strides), rectangles)
        errors = F.smooth_l1_loss(
            self.head_module.shape_codes(sides), encode_shapes(rectangles), reduction="none", beta=0.2
        )
        return super().box_losses(sides, points, strides, truth, weights) | dict(
            loss_overlap=self.overlap_weight * ((1 - overlaps) * weights).sum(),
            loss_shape=self.shape_weight * (errors.sum(1) * weights).sum(),
        )

    def predict_by_feat(
        self,
        cls_scores: Sequence[Tensor],
        sides: Sequence[Tensor],
        batch_img_metas: Sequence[dict],
        cfg: dict | None = None,
        rescale: bool = True,
    ) -> list[InstanceData]:
        """Give each image's detections, for MMDetection's own loops and `inference_detector`."""
        select = Selection.of(cfg or self.test_cfg)
        with torch.autocast(sides[0].device.type, enabled=False):
            rectangles = self.decode(by_point(sides), *point_grid(self, cls_scores)).detach().cpu().numpy()
        scores = by_point(cls_scores).float().sigmoid().detach().cpu().numpy()
        results = []
        for candidates, meta in zip(map(Candidates, rectangles, scores), batch_img_metas, strict=True):
            detections = select(candidates, *meta["img_shape"][:2])
            if rescale:
                top, _, left, _ = meta.get("pad_param", (0, 0, 0, 0))  # MMYOLO's letterbox
                detections = detections.moved((-left, -top)).scaled(1 / np.array(meta["scale_factor"]))
            results.append(to_instance_data(detections).to(sides[0].device))
        return results
