"""A split's labels as the table that detections are scored against."""

from collections.abc import Sequence

from ..identity import ClassIndex
from ..labels.scenes import Scene
from ..structures import Instances


def ground_truth(scenes: Sequence[Scene], classes: Sequence[str]) -> Instances:
    """Gather the labelled objects. Their `images` are indices into `scenes`, and their labels into `classes`."""
    labels = ClassIndex(classes)
    boxes = [box for scene in scenes for box in scene.boxes]
    return Instances.of(
        [box.corners for box in boxes],
        [labels[box.name] for box in boxes],
        images=[image for image, scene in enumerate(scenes) for _ in scene.boxes],
        ignored=[box.ignored for box in boxes],
        difficult=[box.difficult > 0 for box in boxes],
        mask_areas=[float(box.size_area) for box in boxes],
    )
