"""Ranking likely errors in labels, by where a model's detections disagree with them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..structures import Instances
from ..structures.overlap import nms, overlapping_pairs, pair_overlaps

KINDS = "missing", "wrong_class", "misplaced", "spurious"
LEAST_SCORE = 0.001  # even so faint a detection tells a hard object from nothing at all
LEAST_SUSPICION = 0.1
FITS = 0.5  # from this IoU on, a detection and a label outline one object
TOUCHES = 0.1
COVERED = 0.6  # the share of the smaller box in the larger, from which a detection is a part of a labelled object
USUAL_FIT = 0.7  # a lower IoU than this is a doubtful one
SUPPORTED = 0.2  # a label with a detection of this score on it is not spurious
MOST_TRUST = 0.92  # any model overlooks some objects altogether
# These bring a wrong class and a wrong place to the scale of a missing object's score.
LEAD_POWERS = np.array([0.4, 0.7])


class Finding(NamedTuple):
    kind: str
    suspicion: float  # from 0 to 1
    label: int | None  # an index into the labelled objects
    detection: int | None


class _Pairs(NamedTuple):
    """Every label and detection that overlap."""

    labels: np.ndarray
    detections: np.ndarray
    ious: np.ndarray
    covers: np.ndarray


def _pairs(truth: Instances, detections: Instances) -> _Pairs:
    if not len(truth) or not len(detections):
        return _Pairs(np.empty(0, int), np.empty(0, int), np.empty(0), np.empty(0))
    both = Instances.of(np.concatenate([truth.shapes, detections.shapes]), np.zeros(len(truth) + len(detections)))
    pairs = overlapping_pairs(both)
    pairs = pairs[(pairs[:, 0] < len(truth)) & (pairs[:, 1] >= len(truth))]
    ious, covers = (pair_overlaps(both.shapes, pairs, of_smaller) for of_smaller in (False, True))
    return _Pairs(pairs[:, 0], pairs[:, 1] - len(truth), ious, covers)


def _best(count: int, owners: np.ndarray, values: np.ndarray, partners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each owner's highest value, or 0, and the partner that it has it with."""
    order = np.argsort(values, kind="stable")
    highest = np.zeros(count)
    best_partners = np.zeros(count, int)
    highest[owners[order]] = values[order]
    best_partners[owners[order]] = partners[order]
    return highest, best_partners


def compare(truth: Instances, detections: Instances) -> tuple[list[Finding], np.ndarray]:
    """Compare one image's labels with its detections, which are best first.

    Give the findings, and each label's support: the best score of a detection that touches it.
    """
    pairs = _pairs(truth, detections)
    scores = detections.scores[pairs.detections]
    is_object = ~truth.ignored[pairs.labels]
    is_same = truth.labels[pairs.labels] == detections.labels[pairs.detections]
    fits = is_object & (pairs.ious >= FITS)

    def by_label(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return _best(len(truth), pairs.labels, values, pairs.detections)

    def by_detection(values: np.ndarray) -> np.ndarray:
        return _best(len(detections), pairs.detections, values, pairs.labels)[0]

    # A detection speaks only of the label that it fits best, so that a neighbour in a crowd accuses nobody.
    is_closest = is_object & (pairs.ious >= by_detection(pairs.ious * is_object)[pairs.detections])
    own, _ = by_label(scores * (fits & is_same))
    other, rivals = by_label(scores * (fits & ~is_same & is_closest))
    well_placed, _ = by_label(scores * (is_same & (pairs.ious >= USUAL_FIT)))
    misfit = ((USUAL_FIT - pairs.ious) / (USUAL_FIT - 0.4)).clip(0, 1)
    # A box around two labels says that the model joined them, and not that either is out of place.
    is_on_one = np.bincount(pairs.detections, is_same & (pairs.ious >= 2 * TOUCHES))[pairs.detections] < 2
    elsewhere, betters = by_label(scores * misfit * (is_same & is_closest & is_on_one & (pairs.ious >= TOUCHES)))
    nearby, _ = by_label(scores * (pairs.ious >= TOUCHES))
    emptiness = np.log(nearby.clip(LEAST_SCORE, SUPPORTED) / SUPPORTED) / np.log(LEAST_SCORE / SUPPORTED)
    # Few right labels have a rival at all, so a modest lead already says much.
    leads = np.column_stack([other - own, elsewhere - well_placed]).clip(min=0)
    suspicions = np.column_stack([leads**LEAD_POWERS * (leads >= 0.1), emptiness])
    findings = []
    for label in np.flatnonzero(~truth.ignored & (suspicions.max(1) >= LEAST_SUSPICION)).tolist():
        choice = int(suspicions[label].argmax())
        detection = (int(rivals[label]), int(betters[label]), None)[choice]
        findings.append(Finding(KINDS[1 + choice], float(suspicions[label, choice]), label, detection))

    # A label explains a detection on it, unless it has a better one of its own and this one only touches it.
    is_spare = (own[pairs.labels] < scores / 2) & is_same & (pairs.ious >= TOUCHES)
    is_part = (pairs.covers >= COVERED) & (is_same | ~is_object)
    is_explained = by_detection((pairs.ious >= 0.4) | is_spare | is_part) > 0
    findings += _missing(detections, is_explained)
    return findings, nearby


def _missing(detections: Instances, is_explained: np.ndarray) -> Iterator[Finding]:
    for index in nms(detections.without_classes(), 0.4, len(detections)).tolist():
        if not is_explained[index] and detections.scores[index] >= 2 * LEAST_SUSPICION:
            yield Finding("missing", float(detections.scores[index]), None, index)


def trust(labels: np.ndarray, supports: np.ndarray, class_count: int) -> np.ndarray:
    """Give for each class how much it means that the model sees nothing in a label, by how many of them it does see."""
    seen = np.bincount(labels, supports >= SUPPORTED / 4, class_count)
    return MOST_TRUST * (seen / (np.bincount(labels, minlength=class_count) + 1)) ** 2
