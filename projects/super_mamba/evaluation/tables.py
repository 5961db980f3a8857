"""Labels and detections as columns of arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ..identity import ClassIndex
from ..labels.scenes import Scene


class Truth(NamedTuple):
    images: np.ndarray  # indices into the split's scenes
    labels: np.ndarray
    corners: np.ndarray
    areas: np.ndarray
    ignored: np.ndarray
    difficult: np.ndarray

    @classmethod
    def of(cls, scenes: Sequence[Scene], classes: Sequence[str]) -> Self:
        labels = ClassIndex(classes)
        rows = [
            (image, labels[box.name], *box.corners, box.size_area, box.ignored, box.difficult)
            for image, scene in enumerate(scenes)
            for box in scene.boxes
        ]
        table = np.array(rows, np.float64).reshape(-1, 9)
        return cls(
            table[:, 0].astype(np.int64),
            table[:, 1].astype(np.int64),
            table[:, 2:6],
            table[:, 6],
            table[:, 7] > 0,
            table[:, 8] > 0,
        )


class Detections(NamedTuple):
    images: np.ndarray
    labels: np.ndarray
    corners: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, rows: Any) -> Self:
        """Each row is an image's index, a label, four corners and a score."""
        table = np.array(rows, np.float64).reshape(-1, 7)
        return cls(table[:, 0].astype(np.int64), table[:, 1].astype(np.int64), table[:, 2:6], table[:, 6])

    def take(self, chosen: np.ndarray) -> "Detections":
        return Detections(*(column[chosen] for column in self))

    def bboxes(self) -> np.ndarray:
        """Give each box's left, top, width and height."""
        return np.column_stack([self.corners[:, :2], self.corners[:, 2:] - self.corners[:, :2]])

    def rounded(self) -> "Detections":
        """Round as predictions.json does, so that the file scores exactly as the detections do."""
        bboxes = self.bboxes().round(2)
        bboxes[:, 2:] += bboxes[:, :2]
        return self._replace(corners=bboxes, scores=self.scores.round(5))
