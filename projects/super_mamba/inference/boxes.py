"""From every point's box and scores to the detections that are reported."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
import torch
from torchvision.ops import nms

from ..errors import InputError


class Candidates(NamedTuple):
    corners: np.ndarray  # [points, 4]
    scores: np.ndarray  # [points, classes]


@dataclass(frozen=True)
class Selection:
    """A config's `test_cfg`: a threshold, then NMS within each class or over all of them."""

    score_thr: float
    iou_threshold: float
    nms_pre: int
    max_per_img: int
    multi_label: bool
    class_agnostic: bool = False
    min_bbox_size: float = 0

    @classmethod
    def of(cls, test_cfg: dict) -> "Selection":
        """Refuse any setting that would not be honoured."""
        settings: dict = dict(score_thr=0, nms_pre=100_000, max_per_img=3000, multi_label=False) | dict(test_cfg)
        nms_settings = dict(settings.pop("nms", {}))
        if (method := nms_settings.pop("type", "nms")) != "nms":
            raise InputError(f"test_cfg.nms.type is {method}, and only nms is supported.")
        settings |= nms_settings
        if not settings.get("yolox_style"):
            settings.pop("yolox_style", None)
        if unknown := settings.keys() - {field.name for field in fields(cls)}:
            raise InputError(f"test_cfg has {min(unknown)}, which is not supported.")
        return cls(**settings)

    def __call__(self, candidates: Candidates, height: int, width: int) -> np.ndarray:
        """float32 rows of corners, score and label, best first, inside an image of this size."""
        passing = candidates.scores > self.score_thr
        if self.min_bbox_size > 0:
            sides = candidates.corners[:, 2:] - candidates.corners[:, :2]
            passing &= (sides > self.min_bbox_size).all(1, keepdims=True)
        if not self.multi_label:
            passing &= candidates.scores == candidates.scores.max(1, keepdims=True)
        points, labels = passing.nonzero()
        best = np.argsort(-candidates.scores[points, labels], kind="stable")[: self.nms_pre]
        points, labels = points[best], labels[best]
        corners = candidates.corners[points]
        scores = candidates.scores[points, labels]
        groups = 0 * labels if self.class_agnostic else labels
        kept = np.zeros(len(best), bool)
        for group in np.unique(groups):
            own = np.flatnonzero(groups == group)
            survivors = nms(torch.from_numpy(corners[own]), torch.from_numpy(scores[own]), self.iou_threshold)
            kept[own[survivors.numpy()]] = True
        corners = corners.clip(0, [width, height] * 2)
        kept &= (corners[:, 2:] > corners[:, :2]).all(1)  # others lay wholly in the padding
        return np.column_stack([corners, scores, labels])[kept][: self.max_per_img].astype(np.float32)
