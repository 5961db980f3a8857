"""Average precision by COCO's and DOTA's protocols, Pd and false alarms, F1, and why a score is zero."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from ..labels.outlines import check_oriented_labels
from ..labels.scenes import Split
from ..structures import Instances
from .matching import FALSE_ALARM, HIT, IGNORED, group_keys, match_coco, match_dota, match_points, matcher
from .truth import ground_truth

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
DOTA_RECALLS = np.arange(0, 1.1, 0.1)  # as the devkit makes them, rounding included
SCORES = np.arange(1001) / 1000
# Ranges of area. COCO's three include both ends; the finer ones leave out the upper.
SIZES = {
    "all": (0, np.inf),
    **{f"{low}-{high}px": (low**2, np.nextafter(high**2, 0)) for low, high in ((0, 8), (8, 16), (16, 32))},
    "small": (0, 32**2),
    "medium": (32**2, 96**2),
    "large": (96**2, np.inf),
}


@dataclass
class Report:
    metrics: dict[str, Any]  # None stands for n/a
    classes: Sequence[str]
    # A row for each class, NaN for one with no objects: "pr" over RECALLS; "precision", "recall" and "f1" over SCORES.
    # A classifier has no curves, and no background.
    curves: dict[str, ndarray]
    confusion: ndarray  # [true, predicted], with background last


def _precision_at(outcomes: ndarray, objects: int, recalls: ndarray) -> ndarray:
    """Give the best precision at each recall or beyond."""
    if not objects:
        return np.full(len(recalls), np.nan)
    ranks = np.flatnonzero(outcomes[outcomes != IGNORED] == HIT) + 1  # precision peaks only at hits
    hits = np.arange(1, len(ranks) + 1)
    envelope = np.maximum.accumulate((hits / ranks)[::-1])[::-1]
    return np.append(envelope, 0)[np.searchsorted(hits / objects, recalls)]


def _mean(values: ndarray) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if known.size else None


def class_mean(curves: ndarray) -> ndarray:
    """Average over the classes that have a value."""
    return np.nansum(curves, 0) / np.maximum((~np.isnan(curves)).sum(0), 1)


def _threshold_curves(
    detections: Instances, outcomes: ndarray, objects: ndarray, thresholds: ndarray
) -> dict[str, ndarray]:
    def at_or_above(outcome: int) -> ndarray:
        chosen = detections[outcomes == outcome]
        return np.array(
            [np.searchsorted(-chosen.scores[chosen.labels == k], -thresholds, "right") for k in range(len(objects))]
        )

    hits = at_or_above(HIT)
    alarms = at_or_above(FALSE_ALARM)
    wanted = objects[:, None]
    with np.errstate(invalid="ignore"):
        curves = dict(precision=hits / (hits + alarms), recall=hits / wanted, f1=2 * hits / (hits + alarms + wanted))
    return {name: np.where(wanted > 0, curve, np.nan) for name, curve in curves.items()}


def _confusion(truth: Instances, detections: Instances, classes: int, protocol: str = "coco") -> ndarray:
    outcomes, partners = matcher(protocol)(truth.without_classes(), detections.without_classes())
    missed = ~truth.ignored
    missed[partners[outcomes == HIT]] = False
    matrix = np.zeros((classes + 1, classes + 1), np.int64)
    counted = outcomes != IGNORED
    np.add.at(matrix, (np.append(truth.labels, classes)[partners[counted]], detections.labels[counted]), 1)
    np.add.at(matrix, (truth.labels[missed], classes), 1)
    return matrix


def _why_zero(truth: Instances, detections: Instances, classes: Sequence[str], objects: int) -> str:
    if not objects:
        return "there are no labels to score against"
    if not len(detections.scores):
        return "there are no predictions for the labels' images and classes"
    matrix = _confusion(truth, detections, len(classes))[:-1, :-1]
    if 2 * matrix.sum() < min(objects, len(detections.scores)):
        return "the boxes miss the objects. Train longer, or check that boxes are left, top, width and height in pixels"
    true, predicted = divmod(int(matrix.argmax()), len(classes))
    return f"the boxes fit, but have the wrong classes: {classes[true]!r} is predicted as {classes[predicted]!r}"


def _capped(detections: Instances, cap: int) -> Instances:
    """Keep the best detections of each image and class, as pycocotools does."""
    keys = group_keys(detections)
    order = np.argsort(keys, kind="stable")
    ranks = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return detections[np.sort(order[ranks < cap])]


def _coco_metrics(truth: Instances, detections: Instances, classes: Sequence[str]) -> tuple[dict, ndarray]:
    """Give the metrics, and each detection's outcome at an IoU of 0.5."""
    outcomes, _ = match_coco(truth, detections, np.array(list(SIZES.values()), np.float64), IOU_THRESHOLDS)
    ap = np.empty((len(classes), len(SIZES), len(IOU_THRESHOLDS)))
    for label in range(len(classes)):
        areas = truth.mask_areas[(truth.labels == label) & ~truth.ignored]
        by_size = np.ascontiguousarray(outcomes[detections.labels == label].transpose(1, 2, 0))
        for size, (low, high) in enumerate(SIZES.values()):
            objects = int(((areas >= low) & (areas <= high)).sum())
            ap[label, size] = [_precision_at(row, objects, RECALLS).mean() for row in by_size[size]]
    metrics: dict[str, Any] = {}
    for name, values in {"AP": ap.mean(2), "AP50": ap[..., 0], "AP75": ap[..., 5]}.items():
        metrics[f"m{name}"] = _mean(values[:, 0]) or 0.0
        metrics |= {f"{name}/{class_}": _mean(values[label, :1]) for label, class_ in enumerate(classes)}
        metrics |= {f"m{name}_{size}": _mean(values[:, index]) for index, size in enumerate(SIZES) if index}
    return metrics, outcomes[:, 0, 0]


def _point_metrics(
    detections: Instances, outcomes: ndarray, objects: ndarray, classes: Sequence[str], images: int
) -> dict[str, Any]:
    """Give the probability of detection, over all objects and by class, and the false alarms an image."""
    hits = np.bincount(detections.labels[outcomes == HIT], minlength=len(classes))
    metrics: dict[str, Any] = {
        "pd": float(hits.sum() / objects.sum()) if objects.any() else None,
        "false_alarms_per_image": float((outcomes == FALSE_ALARM).sum() / max(images, 1)),
    }
    for name, found, count in zip(classes, hits, objects, strict=True):
        metrics[f"pd/{name}"] = float(found / count) if count else None
    return metrics


def score(
    split: Split,
    classes: Sequence[str],
    detections: Instances,
    protocol: str = "coco",
    score_thr: float = 0.25,
    max_detections: int | None = None,
) -> Report:
    """Score detections, whose labels index `classes`. `score_thr` is for precision, recall, F1 and confusions.

    Oriented detections are compared with the labels' polygons, and upright ones with their upright boxes.
    """
    truth = ground_truth(split.scenes, classes, detections.is_oriented)
    detections = detections[np.lexsort((detections.images, -detections.scores))]
    if max_detections:
        detections = _capped(detections, max_detections)
    # Only the devkit's v1.0 scripts leave difficult objects out.
    difficult = truth.difficult & (protocol == "dota" and split.info.get("dota_version", "1.0") == "1.0")
    objects = np.bincount(truth.labels[~truth.ignored & ~difficult], minlength=len(classes))

    def precisions(outcomes: ndarray, recalls: ndarray) -> ndarray:
        by_class = (outcomes[detections.labels == label] for label in range(len(classes)))
        return np.array([_precision_at(own, int(count), recalls) for own, count in zip(by_class, objects, strict=True)])

    metrics: dict[str, Any]
    if protocol == "dota":
        outcomes = match_dota(truth, detections, difficult)
        ap = precisions(outcomes, DOTA_RECALLS).mean(1)
        metrics = {"mAP50": _mean(ap) or 0.0} | {f"AP50/{name}": _mean(ap[k : k + 1]) for k, name in enumerate(classes)}
    elif protocol == "points":
        outcomes, _ = match_points(truth, detections)
        is_reported = detections.scores >= score_thr
        metrics = _point_metrics(detections[is_reported], outcomes[is_reported], objects, classes, len(split.scenes))
    else:
        metrics, outcomes = _coco_metrics(truth, detections, classes)

    thresholds = np.append(SCORES, score_thr)
    curves = _threshold_curves(detections, outcomes, objects, thresholds)
    means = {name: class_mean(curve) for name, curve in curves.items()}
    best = len(SCORES) - 1 - int(means["f1"][-2::-1].argmax())  # of equals, the highest
    for prefix, index in (("", -1), ("best_", best)):
        metrics |= {f"{prefix}{name}": float(x[index]) for name, x in (means | dict(score_thr=thresholds)).items()}
    notes = check_oriented_labels(split, needs_angles=False) if detections.is_oriented else []
    if metrics.get("mAP50", 1) < 5e-4:
        notes.append(f"mAP is 0 because {_why_zero(truth, detections, classes, int(objects.sum()))}.")
    curves = {name: curve[:, :-1] for name, curve in curves.items()} | dict(pr=precisions(outcomes, RECALLS))
    confusion = _confusion(truth, detections[detections.scores >= score_thr], len(classes), protocol)
    return Report(metrics | dict(notes=notes), classes, curves, confusion)


def headline(metrics: dict[str, Any]) -> str:
    titles = {"mAP50": "mAP50", "mAP75": "mAP75", "mAP": "mAP50-95"}
    if "pd" in metrics:
        titles = dict(pd="Pd", false_alarms_per_image="false alarms an image")
    if "hota" in metrics:
        titles = dict(hota="HOTA", deta="DetA", assa="AssA", idf1="IDF1", count_error="error of the count")
    if "accuracy" in metrics:
        titles = dict(precision="precision", recall="recall", f1="F1", accuracy="accuracy", iou="IoU", kappa="kappa")
    if not titles.keys() & metrics.keys():  # another metric's
        titles = {key: key for key in [key for key, value in metrics.items() if isinstance(value, float)][:3]}
    return "  ".join(f"{title} {metrics[key]:.3f}" for key, title in titles.items() if metrics.get(key) is not None)
