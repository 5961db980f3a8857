"""COCO's average precision, as an MMEngine metric."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from faster_coco_eval import COCO, COCOeval_faster
from mmdet.registry import METRICS
from mmengine.evaluator import BaseMetric


def _rows(instances: dict) -> np.ndarray:
    """[boxes, 6]: left, top, width, height, label and score."""
    corners, labels = instances["bboxes"].cpu().numpy(), instances["labels"].cpu().numpy()
    scores = instances["scores"].cpu().numpy() if "scores" in instances else np.ones(len(labels))
    return np.column_stack([corners[:, :2], corners[:, 2:] - corners[:, :2], labels, scores])


def _as_coco(images: Sequence[dict], kinds: Sequence[str], classes: int) -> COCO:
    annotations: list[dict] = []
    for image_id, image in enumerate(images):
        for kind in kinds:
            for *bbox, label, score in image[kind].tolist():
                annotations.append(
                    dict(
                        id=len(annotations) + 1,
                        image_id=image_id,
                        category_id=int(label),
                        bbox=bbox,
                        area=bbox[2] * bbox[3],
                        score=score,
                        iscrowd=int(kind == "ignored_instances"),
                    )
                )
    image_ids, category_ids = ([dict(id=number) for number in range(count)] for count in (len(images), classes))
    return COCO(dict(images=image_ids, categories=category_ids, annotations=annotations))


@METRICS.register_module()
class BoxMetric(BaseMetric):
    """mAP (over IoU 0.5 to 0.95), mAP50 and mAP75, and `AP/<class>` and `AP50/<class>` for classes that have labels.

    Every detection counts: COCO's cap of 100 an image would hide most of a crowded aerial scene.
    """

    default_prefix = ""

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            self.results.append(
                {kind: _rows(sample[kind]) for kind in ("pred_instances", "gt_instances", "ignored_instances")}
            )

    def compute_metrics(self, results: list[dict]) -> dict[str, float]:
        classes = self.dataset_meta["classes"]
        truth = _as_coco(results, ["gt_instances", "ignored_instances"], len(classes))
        scorer = COCOeval_faster(truth, _as_coco(results, ["pred_instances"], len(classes)), "bbox")
        scorer.params.maxDets = [max(1, *(len(image["pred_instances"]) for image in results))]
        scorer.params.areaRng, scorer.params.areaRngLbl = [[0, 1e10]], ["all"]
        scorer.evaluate()
        scorer.accumulate()
        by_class = scorer.eval["precision"][:, :, :, 0, 0].mean(1)  # [IoU thresholds, classes], -1 without labels
        labelled = np.flatnonzero(by_class[0] >= 0)
        ap = by_class[:, labelled]
        metrics = {"mAP": ap.mean(), "mAP50": ap[0].mean(), "mAP75": ap[5].mean()}
        for label in labelled:
            metrics |= {f"AP/{classes[label]}": by_class[:, label].mean(), f"AP50/{classes[label]}": by_class[0, label]}
        return {name: float(value) for name, value in metrics.items()}
