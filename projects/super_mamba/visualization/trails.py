"""The line that each tracked object leaves behind it in a drawn video."""

from collections import deque
from collections.abc import Set

import cv2
import numpy as np

from ..structures import Instances
from .boxes import class_colour

LENGTH = 30  # frames


class Trails:
    """Remembers one sequence's latest centres, in the frames' own pixels."""

    def __init__(self) -> None:
        self._centres: dict[int, deque] = {}

    def draw(self, image: np.ndarray, scale: float, detections: Instances, open_ids: Set[int]) -> None:
        """Take the next frame's detections, and draw their trails into its picture, which is at `scale`."""
        tracked = detections[detections.track_ids > 0]
        for number, label, centre in zip(
            tracked.track_ids.tolist(), tracked.labels.tolist(), tracked.centres, strict=True
        ):
            trail = self._centres.setdefault(number, deque(maxlen=LENGTH))
            trail.append((scale * centre).round().astype(np.int32))
            cv2.polylines(image, [np.array(trail)], False, class_colour(label), 1)
        self._centres = {number: trail for number, trail in self._centres.items() if number in open_ids}
