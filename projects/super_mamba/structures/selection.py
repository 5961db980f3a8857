"""From every point's box and scores to the detections that are reported."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from .instances import Instances
from .overlap import LEAST_VOTING_SHARE, nms, vote

NO_LIMIT = 2**31 - 1


class Candidates(NamedTuple):
    """What a head says at each of its points."""

    boxes: np.ndarray  # [points, 4], or rectangles [points, 5]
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
    vote_iou: float = 0  # above 0, each box becomes the mean of those that overlap it this much

    @classmethod
    def of(cls, test_cfg: dict) -> "Selection":
        """Read a `test_cfg`, and refuse any setting that would not be honoured."""
        settings: dict = dict(score_thr=0, nms_pre=100_000, max_per_img=3000, multi_label=False) | dict(test_cfg)
        nms_settings = dict(settings.pop("nms", {}))
        if (method := nms_settings.pop("type", "nms")) != "nms":
            raise InputError(f"test_cfg.nms.type is {method}, and only nms is supported.")
        settings |= nms_settings
        if not settings.get("yolox_style"):
            settings.pop("yolox_style", None)
        if unknown := settings.keys() - {field.name for field in fields(cls)}:
            raise InputError(f"test_cfg has {min(unknown)}, which is not supported.")
        for limit in "nms_pre", "max_per_img":
            if settings[limit] <= 0:  # MMDetection's way to say that there is none
                settings[limit] = NO_LIMIT
        if not 0 <= settings.get("vote_iou", 0) <= 1:
            raise InputError(f"test_cfg.vote_iou is {settings['vote_iou']}, and should be from 0 to 1.")
        return cls(**settings)

    @property
    def least_score(self) -> float:
        """The score that a candidate needs to be of any use."""
        return self.score_thr * LEAST_VOTING_SHARE if self.vote_iou else self.score_thr

    def __call__(self, candidates: Candidates, height: int, width: int) -> Instances:
        """Select the detections, best first, inside an image of this size."""
        passing = candidates.scores > self.least_score
        if not self.multi_label:
            passing &= candidates.scores == candidates.scores.max(1, keepdims=True)
        points, labels = passing.nonzero()
        detections = Instances.of(candidates.boxes[points], labels, scores=candidates.scores[points, labels])
        if self.min_bbox_size > 0:
            detections = detections[detections.sizes.min(1) > self.min_bbox_size]
        detections = detections.best_first()[: self.nms_pre]
        rivals = detections[detections.scores > np.float32(self.score_thr)]
        kept = nms(rivals.without_classes() if self.class_agnostic else rivals, self.iou_threshold, self.max_per_img)
        winners = rivals[kept]
        detections = (vote(winners, detections, self.vote_iou) if self.vote_iou else winners).clipped((width, height))
        return detections[detections.areas > 0]  # the others lay wholly in the padding
