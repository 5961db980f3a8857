"""A split's labels as the table that detections are scored against."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..identity import ClassIndex
from ..labels.outlines import label_quads
from ..labels.scenes import Box, Scene
from ..structures import Instances


def with_track_ids(objects: Instances, boxes: Sequence[Box]) -> Instances:
    """Give a table its boxes' track ids, if any has one."""
    if all(box.track_id is None for box in boxes):
        return objects
    return replace(objects, track_ids=np.array([-1 if box.track_id is None else box.track_id for box in boxes]))


def ground_truth(scenes: Sequence[Scene], classes: Sequence[str], oriented: bool = False) -> Instances:
    """Gather the labelled objects. Their `images` are indices into `scenes`, and their labels into `classes`."""
    labels = ClassIndex(classes)
    boxes = [box for scene in scenes for box in scene.boxes]
    truth = Instances.of(
        label_quads(boxes) if oriented else [box.corners for box in boxes],
        [labels[box.name] for box in boxes],
        images=[image for image, scene in enumerate(scenes) for _ in scene.boxes],
        ignored=[box.ignored for box in boxes],
        difficult=[box.difficult > 0 for box in boxes],
    )
    truth = with_track_ids(truth, boxes)
    return replace(truth, mask_areas=truth.areas if oriented else np.array([box.size_area for box in boxes], float))
