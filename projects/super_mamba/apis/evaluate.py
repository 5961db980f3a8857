"""Scoring any tool's detections."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..evaluation.results import read_detections, write_dota_submission
from ..evaluation.scoring import Report, score
from ..evaluation.truth import ground_truth
from ..identity import distinct_classes
from ..labels.coco_file import read_split
from ..labels.formats.masks import DEFAULT_CLASS
from ..labels.scenes import Split
from ..memory import without_collection
from ..outputs import OutputFolder
from ..structures import Instances


def write_report(report: Report, detections: Instances, split: Split, protocol: str, out: OutputFolder) -> None:
    from ..visualization.plots import plot_report  # Matplotlib takes longer to import than most scoring takes

    if protocol == "dota":
        report.metrics["notes"] += write_dota_submission(detections, split, report.classes, out)
    out.write_json("metrics.json", report.metrics)
    plot_report(report, out)


def _evaluate_tracks(split: Split, classes: list[str], predictions: Path, oriented: bool) -> dict[str, Any]:
    from ..evaluation.tracks import score_tracks  # SciPy's solvers take longer to import than most scoring takes

    truth = ground_truth(split.scenes, classes, oriented)
    if truth.track_ids is None or (truth.track_ids[~truth.ignored] < 0).any():
        raise InputError(f"{split.path} has objects with no track_id. `super-mamba convert mot` writes them.")
    detections, notes = read_detections(predictions, split, classes, oriented, any_class=classes == [DEFAULT_CLASS])
    if detections.track_ids is None:
        if len(detections):
            raise InputError(f"{predictions} has no track_id. `super-mamba predict --track` writes them.")
        detections = replace(detections, track_ids=detections.labels)
    sequences = np.unique([scene.sequence or "" for scene in split.scenes], return_inverse=True)[1]
    return score_tracks(truth, detections, sequences) | dict(notes=notes)


@without_collection()
def evaluate(
    labels: Path,
    predictions: Path,
    protocol: str = "coco",
    out: Path | None = None,
    oriented: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Score a file of detections against a label file. `settings` are those of `score`."""
    split = read_split(labels)
    classes = distinct_classes(split.category_ids)
    if protocol == "tracks":
        if given := [name for name, value in settings.items() if value is not None]:
            raise InputError(f"--metric tracks scores every box that has a track, and takes no {given[0]}.")
        metrics = _evaluate_tracks(split, classes, predictions, oriented)
        if out:
            OutputFolder(out).write_json("metrics.json", metrics)
        return metrics
    settings = {name: value for name, value in settings.items() if value is not None}
    detections, notes = read_detections(predictions, split, classes, oriented)
    report = score(split, classes, detections, protocol, **settings)
    report.metrics["notes"] += notes
    if out:
        write_report(report, detections, split, protocol, OutputFolder(out))
    return report.metrics
