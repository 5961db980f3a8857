"""Scoring any tool's detections."""

from pathlib import Path
from typing import Any

from ..evaluation.results import read_detections, write_dota_submission
from ..evaluation.scoring import Report, score
from ..identity import distinct_classes
from ..labels.coco_file import read_split
from ..labels.scenes import Split
from ..outputs import OutputFolder
from ..structures import Instances


def write_report(report: Report, detections: Instances, split: Split, protocol: str, out: OutputFolder) -> None:
    from ..visualization.plots import plot_report  # Matplotlib takes longer to import than most scoring takes

    if protocol == "dota":
        report.metrics["notes"] += write_dota_submission(detections, split, report.classes, out)
    out.write_json("metrics.json", report.metrics)
    plot_report(report, out)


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
    detections, notes = read_detections(predictions, split, classes, oriented)
    report = score(split, classes, detections, protocol, **settings)
    report.metrics["notes"] += notes
    if out:
        write_report(report, detections, split, protocol, OutputFolder(out))
    return report.metrics
