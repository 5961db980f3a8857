"""Scoring any tool's detections."""

from pathlib import Path
from typing import Any

from ..datasets.labels import Split, read_split
from ..evaluation.scoring import Report, score
from ..evaluation.tables import Detections, read_detections, write_dota_submission
from ..files import write_json


def write_report(report: Report, found: Detections, split: Split, protocol: str, folder: Path) -> None:
    from ..visualization.plots import plot_report  # Matplotlib takes longer to import than most scoring takes

    write_json(folder / "metrics.json", report.metrics)
    plot_report(report, folder / "curves")
    if protocol == "dota":
        write_dota_submission(found, split, report.classes, folder)


def evaluate(
    labels: Path, predictions: Path, protocol: str = "coco", out: Path | None = None, **settings: Any
) -> dict[str, Any]:
    """`settings` are those of `score`."""
    split = read_split(labels)
    found, notes = read_detections(predictions, split)
    report = score(split, list(split.category_ids), found, protocol, **settings)
    report.metrics["notes"] += notes
    if out:
        write_report(report, found, split, protocol, out)
    return report.metrics
