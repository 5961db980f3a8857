"""HOTA (Luiten et al., 2021), IDF1 (Ristani et al., 2016) and the error of the count, as TrackEval defines them."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray

from ..errors import InputError
from ..structures import Instances
from ..structures.assignment import best_pairs
from ..structures.overlap import overlapping_pairs, pair_overlaps
from .matching import IGNORED, group_keys, match_at_half

THRESHOLDS = np.arange(0.05, 0.99, 0.05) - np.finfo(float).eps


class _Pairs(NamedTuple):
    """Each labelled box with each detection of its frame and class that it overlaps."""

    boxes: ndarray
    detections: ndarray
    ious: ndarray
    links: ndarray  # the index of each pair's two tracks among all such
    link_objects: ndarray  # each link's labelled track
    link_tracks: ndarray


def _pairs(truth: Instances, detections: Instances) -> _Pairs:
    groups = np.unique(np.concatenate([group_keys(truth), group_keys(detections)]), return_inverse=True)[1]
    both = Instances.of(np.concatenate([truth.shapes, detections.shapes]), groups)
    pairs = overlapping_pairs(both) if len(both) else np.empty((0, 2), np.int32)
    pairs = pairs[(pairs[:, 0] < len(truth)) & (pairs[:, 1] >= len(truth))]
    ious = pair_overlaps(both.shapes, pairs, False)
    boxes, found = (pairs[ious > 0] - (0, len(truth))).T
    linked, links = np.unique(truth.track_ids[boxes] << 32 | detections.track_ids[found], return_inverse=True)
    return _Pairs(boxes, found, ious[ious > 0], links, linked >> 32, linked & (2**32 - 1))


def _hota(pairs: _Pairs, link_lengths: ndarray, box_count: int) -> tuple[ndarray, ndarray]:
    """Give the accuracy of detection and of association at each threshold. Lengths and counts are of both sides."""
    rivals = sum(np.bincount(side, pairs.ious)[side] for side in (pairs.boxes, pairs.detections))
    together = np.bincount(pairs.links, pairs.ious / (rivals - pairs.ious))
    alignment = together / (link_lengths - together)
    matched = best_pairs(pairs.boxes, pairs.detections, alignment[pairs.links] * pairs.ious)
    by_threshold = (pairs.links[matched[pairs.ious[matched] >= least]] for least in THRESHOLDS)
    hits = np.array([np.bincount(links, minlength=len(link_lengths)) for links in by_threshold])
    totals = hits.sum(1)
    return totals / (box_count - totals).clip(min=1), (hits**2 / (link_lengths - hits)).sum(1) / totals.clip(min=1)


def _idf1(pairs: _Pairs, box_count: int) -> float:
    together = np.bincount(pairs.links, pairs.ious >= 0.5)
    links = np.flatnonzero(together)
    chosen = best_pairs(pairs.link_objects[links], pairs.link_tracks[links], together[links])
    return float(2 * together[links[chosen]].sum() / max(box_count, 1))


def _numbered(objects: Instances, sequences: ndarray) -> Instances:
    """Number the tracks from 0, over all sequences and classes."""
    names = np.column_stack([sequences[objects.images], objects.labels, objects.track_ids])
    return replace(objects, track_ids=np.unique(names, axis=0, return_inverse=True)[1].ravel())


def _refuse_repeats(objects: Instances, source: str) -> None:
    names, counts = np.unique(np.column_stack([group_keys(objects), objects.track_ids]), axis=0, return_counts=True)
    if (counts > 1).any():
        raise InputError(f"{source} give the track id {names[counts.argmax(), 1]} to two boxes of one frame and class.")


def score_tracks(truth: Instances, detections: Instances, sequences: ndarray) -> dict[str, Any]:
    """Score the detections that have a track, over all classes together. `sequences` has a number for each image."""
    detections = detections[detections.track_ids >= 0].best_first()
    _refuse_repeats(detections, "The predictions")
    _refuse_repeats(truth[~truth.ignored], "The labels")
    detections = _numbered(detections[match_at_half(truth, detections)[0] != IGNORED], sequences)
    truth = _numbered(truth[~truth.ignored], sequences)
    pairs = _pairs(truth, detections)
    object_lengths = np.bincount(truth.track_ids)
    track_lengths = np.bincount(detections.track_ids)
    box_count = len(truth) + len(detections)
    link_lengths = object_lengths[pairs.link_objects] + track_lengths[pairs.link_tracks]
    detection, association = _hota(pairs, link_lengths, box_count)
    return dict(
        hota=float(np.sqrt(detection * association).mean()),
        deta=float(detection.mean()),
        assa=float(association.mean()),
        idf1=_idf1(pairs, box_count),
        count=len(track_lengths),
        true_count=len(object_lengths),
        count_error=len(track_lengths) / len(object_lengths) - 1 if len(object_lengths) else None,
    )
