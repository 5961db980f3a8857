"""The scores of SOAR's Table II, for a classifier."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmdet.registry import METRICS

from .metrics import GatheredMetric
from .scoring import Report


def score_classes(confusion: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
    """From counts [true, predicted]. Means are over classes with objects. One never predicted has precision 0."""
    hits = confusion.diagonal()
    true = confusion.sum(1)
    predicted = confusion.sum(0)
    total = confusion.sum()
    by_class = dict(
        precision=hits / predicted.clip(min=1),
        recall=hits / true.clip(min=1),
        f1=2 * hits / (true + predicted).clip(min=1),
        iou=hits / (true + predicted - hits).clip(min=1),
    )
    accuracy = hits.sum() / total
    by_chance = (true / total) @ (predicted / total)
    kappa = float((accuracy - by_chance) / (1 - by_chance)) if by_chance < 1 else None
    metrics: dict[str, Any] = dict(accuracy=float(accuracy), kappa=kappa, notes=[])
    for kind, values in by_class.items():
        metrics[kind] = float(values[true > 0].mean())
        metrics |= {f"{kind}/{name}": float(values[k]) if true[k] else None for k, name in enumerate(classes)}
    return metrics


@METRICS.register_module()
class ClassMetric(GatheredMetric):
    """Precision, recall, F1 and IoU, by class and as means; overall accuracy; and Cohen's kappa."""

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        self.results += [(sample["label"], sample["predicted"]) for sample in data_samples]

    def compute_metrics(self, results: list[tuple[int, int]]) -> dict[str, Any]:
        classes = self.dataset_meta["classes"]
        confusion = np.zeros((len(classes), len(classes)), np.int64)
        np.add.at(confusion, tuple(np.transpose(results)), 1)
        self.report = Report(score_classes(confusion, classes), classes, {}, confusion)
        return self.report.metrics
