"""From every point's box and scores to the detections that are reported."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torchvision.ops import nms


class Candidates(NamedTuple):
    corners: np.ndarray  # [points, 4]
    scores: np.ndarray  # [points, classes]


@dataclass(frozen=True)
class Selection:
    """A config's `test_cfg`: a threshold, then NMS within each class."""

    score_thr: float
    iou_threshold: float
    nms_pre: int
    max_per_img: int
    multi_label: bool

    @classmethod
    def of(cls, test_cfg: dict) -> "Selection":
        return cls(
            test_cfg["score_thr"],
            test_cfg["nms"]["iou_threshold"],
            *(test_cfg[key] for key in ("nms_pre", "max_per_img", "multi_label")),
        )

    def __call__(self, candidates: Candidates, height: int, width: int) -> np.ndarray:
        """float32 rows of corners, score and label, best first, inside an image of this size."""
        passing = candidates.scores > self.score_thr
        if not self.multi_label:
            passing &= candidates.scores == candidates.scores.max(1, keepdims=True)
        points, labels = passing.nonzero()
        best = np.argsort(-candidates.scores[points, labels], kind="stable")[: self.nms_pre]
        points, labels = points[best], labels[best]
        corners, scores, kept = candidates.corners[points], candidates.scores[points, labels], np.zeros(len(best), bool)
        for label in np.unique(labels):
            own = np.flatnonzero(labels == label)
            kept[
                own[nms(torch.from_numpy(corners[own]), torch.from_numpy(scores[own]), self.iou_threshold).numpy()]
            ] = True
        corners = corners.clip(0, [width, height] * 2)
        kept &= (corners[:, 2:] > corners[:, :2]).all(1)  # others lay wholly in the padding
        return np.column_stack([corners, scores, labels])[kept][: self.max_per_img].astype(np.float32)
