"""The scorers as MMEngine metrics."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric

from ..errors import InputError
from ..labels.coco_file import id_text, shared_split
from ..structures import Instances
from ..structures.mmdetection import from_instance_data
from .results import rounded
from .scoring import Report, score


class GatheredMetric(BaseMetric):
    """Processes send their results to the first. MMEngine's default is pickle files in the current folder."""

    default_prefix = ""
    report: Report

    def __init__(self, collect_device: str = "gpu", **settings: Any) -> None:  # which needs no GPU
        super().__init__(collect_device, **settings)


@METRICS.register_module()
class BoxMetric(GatheredMetric):
    """COCO's AP against `ann_file`, by class and size, with no cap on detections unless `max_detections` is set.

    With `oriented`, polygons are compared, and with `oriented=False` upright boxes. By default that goes by the model.
    With `only_classes`, the objects of other classes are not scored.
    After each evaluation, `detections` and `report` hold what it scored and its curves.
    """

    protocol = "coco"
    detections: Instances

    def __init__(
        self,
        ann_file: str,
        score_thr: float = 0.25,
        max_detections: int | None = None,
        oriented: bool | None = None,
        only_classes: Sequence[str] | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.split = shared_split(Path(ann_file))
        if only_classes is not None:
            self.split = self.split.with_only(only_classes)
        self.score_thr = score_thr
        self.max_detections = max_detections
        self.oriented = oriented
        self._images = {id_text(scene.id): index for index, scene in enumerate(self.split.scenes)}

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            if (image := self._images.get(id_text(sample["img_id"]))) is None:
                raise InputError(f"{self.split.path} has no image with the id of {sample['img_path']}.")
            self.results.append(from_instance_data(sample["pred_instances"]).in_image(image))

    def compute_metrics(self, results: list[Instances]) -> dict[str, Any]:
        detections = Instances.concatenate(results)
        if self.oriented is not None:
            detections = detections.with_shapes(detections.polygons if self.oriented else detections.boxes)
        self.detections = rounded(detections)
        classes = list(self.dataset_meta["classes"])
        self.report = score(self.split, classes, self.detections, self.protocol, self.score_thr, self.max_detections)
        return self.report.metrics


@METRICS.register_module()
class DotaMetric(BoxMetric):
    """DOTA's two tasks: 11-point AP at an IoU above 0.5, with the devkit's rules for difficult objects."""

    protocol = "dota"


@METRICS.register_module()
class PointMetric(BoxMetric):
    """The probability of detection and the false alarms an image at `score_thr`, with objects matched by centre."""

    protocol = "points"
