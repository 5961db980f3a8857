"""Average precision by COCO's and DOTA's protocols; precision, recall and F1; and why a score is zero."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from ..labels.scenes import Split
from .matching import FALSE_ALARM, HIT, IGNORED, group_keys, match_at_half, match_coco, match_dota
from .tables import Detections, Truth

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
    """The best precision at each recall or beyond."""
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
    """Over the classes that have a value."""
    return np.nansum(curves, 0) / np.maximum((~np.isnan(curves)).sum(0), 1)


def _threshold_curves(
    found: Detections, outcomes: ndarray, objects: ndarray, thresholds: ndarray
) -> dict[str, ndarray]:
    def at_or_above(outcome: int) -> ndarray:
        chosen = found.take(outcomes == outcome)
        return np.array(
            [np.searchsorted(-chosen.scores[chosen.labels == k], -thresholds, "right") for k in range(len(objects))]
        )

    hits, alarms, wanted = at_or_above(HIT), at_or_above(FALSE_ALARM), objects[:, None]
    with np.errstate(invalid="ignore"):
        curves = dict(precision=hits / (hits + alarms), recall=hits / wanted, f1=2 * hits / (hits + alarms + wanted))
    return {name: np.where(wanted > 0, curve, np.nan) for name, curve in curves.items()}


def _confusion(truth: Truth, found: Detections, classes: int) -> ndarray:
    outcomes, partners = match_at_half(truth._replace(labels=0 * truth.labels), found._replace(labels=0 * found.labels))
    missed = ~truth.ignored
    missed[partners[outcomes == HIT]] = False
    matrix = np.zeros((classes + 1, classes + 1), np.int64)
    counted = outcomes != IGNORED
    np.add.at(matrix, (np.append(truth.labels, classes)[partners[counted]], found.labels[counted]), 1)
    np.add.at(matrix, (truth.labels[missed], classes), 1)
    return matrix


def _why_zero(truth: Truth, found: Detections, classes: Sequence[str], objects: int) -> str:
    if not objects:
        return "there are no labels to score against"
    if not len(found.scores):
        return "there are no predictions for the labels' images and classes"
    matrix = _confusion(truth, found, len(classes))[:-1, :-1]
    if 2 * matrix.sum() < min(objects, len(found.scores)):
        return "the boxes miss the objects. Train longer, or check that boxes are left, top, width and height in pixels"
    true, predicted = divmod(int(matrix.argmax()), len(classes))
    return f"the boxes fit, but have the wrong classes: {classes[true]!r} is predicted as {classes[predicted]!r}"


def _capped(found: Detections, cap: int) -> Detections:
    """As in pycocotools, the cap holds for each image and class."""
    keys = group_keys(found)
    order = np.argsort(keys, kind="stable")
    ranks = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return found.take(np.sort(order[ranks < cap]))


def _coco_metrics(truth: Truth, found: Detections, classes: Sequence[str]) -> tuple[dict, ndarray]:
    """The metrics, and each detection's outcome at an IoU of 0.5."""
    outcomes, _ = match_coco(truth, found, np.array(list(SIZES.values()), np.float64), IOU_THRESHOLDS)
    ap = np.empty((len(classes), len(SIZES), len(IOU_THRESHOLDS)))
    for label in range(len(classes)):
        areas = truth.areas[(truth.labels == label) & ~truth.ignored]
        by_size = np.ascontiguousarray(outcomes[found.labels == label].transpose(1, 2, 0))
        for size, (low, high) in enumerate(SIZES.values()):
            objects = int(((areas >= low) & (areas <= high)).sum())
            ap[label, size] = [_precision_at(row, objects, RECALLS).mean() for row in by_size[size]]
    metrics: dict[str, Any] = {}
    for name, values in {"AP": ap.mean(2), "AP50": ap[..., 0], "AP75": ap[..., 5]}.items():
        metrics[f"m{name}"] = _mean(values[:, 0]) or 0.0
        metrics |= {f"{name}/{each}": _mean(values[label, :1]) for label, each in enumerate(classes)}
        metrics |= {f"m{name}_{size}": _mean(values[:, index]) for index, size in enumerate(SIZES) if index}
    return metrics, outcomes[:, 0, 0]


def score(
    split: Split,
    classes: Sequence[str],
    found: Detections,
    protocol: str = "coco",
    score_thr: float = 0.25,
    max_detections: int | None = None,
) -> Report:
    """`found` has labels that index `classes`. `score_thr` is for precision, recall, F1 and the confusion matrix."""
    truth, found = Truth.of(split.scenes, classes), found.take(np.lexsort((found.images, -found.scores)))
    if max_detections:
        found = _capped(found, max_detections)
    # Only the devkit's v1.0 scripts leave difficult objects out.
    difficult = truth.difficult & (protocol == "dota" and split.info.get("dota_version", "1.0") == "1.0")
    objects = np.bincount(truth.labels[~truth.ignored & ~difficult], minlength=len(classes))

    def precisions(outcomes: ndarray, recalls: ndarray) -> ndarray:
        return np.array([_precision_at(outcomes[found.labels == k], count, recalls) for k, count in enumerate(objects)])

    metrics: dict[str, Any]
    if protocol == "dota":
        outcomes = match_dota(truth, found, difficult)
        ap = precisions(outcomes, DOTA_RECALLS).mean(1)
        metrics = {"mAP50": _mean(ap) or 0.0} | {f"AP50/{name}": _mean(ap[k : k + 1]) for k, name in enumerate(classes)}
    else:
        metrics, outcomes = _coco_metrics(truth, found, classes)

    thresholds = np.append(SCORES, score_thr)
    curves = _threshold_curves(found, outcomes, objects, thresholds)
    means = {name: class_mean(curve) for name, curve in curves.items()}
    best = len(SCORES) - 1 - int(means["f1"][-2::-1].argmax())  # of equals, the highest
    for prefix, index in (("", -1), ("best_", best)):
        metrics |= {f"{prefix}{name}": float(x[index]) for name, x in (means | dict(score_thr=thresholds)).items()}
    why = [f"mAP is 0 because {_why_zero(truth, found, classes, objects.sum())}."] if metrics["mAP50"] < 5e-4 else []
    curves = {name: curve[:, :-1] for name, curve in curves.items()} | dict(pr=precisions(outcomes, RECALLS))
    confusion = _confusion(truth, found.take(found.scores >= score_thr), len(classes))
    return Report(metrics | dict(notes=why), classes, curves, confusion)


def headline(metrics: dict[str, Any]) -> str:
    titles = {"mAP50": "mAP50", "mAP75": "mAP75", "mAP": "mAP50-95"}
    if "accuracy" in metrics:
        titles = dict(precision="precision", recall="recall", f1="F1", accuracy="accuracy", iou="IoU", kappa="kappa")
    if not titles.keys() & metrics.keys():  # another metric's
        titles = {key: key for key in [key for key, value in metrics.items() if isinstance(value, float)][:3]}
    return "  ".join(f"{title} {metrics[key]:.3f}" for key, title in titles.items() if metrics.get(key) is not None)
