"""Scoring a checkpoint on a split."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.dist import is_main_process

from ..console import console, tracked
from ..datasets.leaks import leak_warnings
from ..datasets.profile import DataProfile
from ..engine.checkpoint import read_checkpoint, stored_profile
from ..engine.config import is_classifier
from ..errors import InputError
from ..evaluation.results import category_ids_in, to_records
from ..evaluation.tables import Detections
from ..files import relative_names
from ..labels.scenes import Split
from ..outputs import OutputFolder
from ..slicing.settings import Slicing
from ..visualization.boxes import draw_view, mistake_marks
from ..visualization.plots import plot_report
from ..visualization.saving import DrawingPaths, save_picture
from .evaluate import write_report
from .runs import build_runner, config_split, fit_scoring


def _draw_mistakes(found: Detections, split: Split, profile: DataProfile, paths: DrawingPaths) -> None:
    for index, scene in enumerate(tracked(split.scenes, "Drawing")):
        marks = mistake_marks(found.take(found.images == index), scene, profile.classes)
        save_picture(
            draw_view(profile.preprocessing.open(scene.path, scene.partner), marks), paths.claim(index), paths.out
        )
    for note in paths.notes():
        console.print(note)


def test(config: Config, source: str, split_name: str = "val", show_dir: Path | None = None) -> dict[str, Any]:
    """Score the checkpoint `source` on a split of `config.data_root`, into `config.work_dir`."""
    checkpoint, split = read_checkpoint(source), config_split(config, split_name)
    profile, files = stored_profile(checkpoint), [scene.path for scene in split.scenes]
    if is_classifier(checkpoint["config"]) != is_classifier(config):
        raise InputError(f"Of {source} and {config.filename}, one is a classifier and the other a detector.")
    if is_classifier(config):
        config.test_evaluator.pop("score_thr", None)
        for_detectors = show_dir or config.get("slicing") or "precision" in config.test_cfg
        if for_detectors or config.test_evaluator != dict(type="ClassMetric"):
            raise InputError(
                f"{source} is a classifier, so it takes no --metric, --max-dets, --show-dir, --precision or slicing."
            )
    config.slicing = asdict(Slicing.of(checkpoint["config"].get("slicing"), config.get("slicing")))
    fit_scoring(config, "test", split, profile, source)
    partners = [scene.partner for scene in split.scenes if scene.partner]
    pictures = DrawingPaths(files, OutputFolder(show_dir), partners) if show_dir else None
    config.update(resume=False, fine_tune=None, custom_hooks=[])
    runner = build_runner(config, profile, (source, checkpoint))
    with runner.cleanup:
        metrics = runner.test()
    if not is_main_process():
        return metrics
    metric = runner.test_evaluator.metrics[0]
    out = OutputFolder(Path(config.work_dir))
    learned = checkpoint.get("training_images", [])
    metrics["notes"] += leak_warnings(split, learned, f"are among those that {source} was trained on")
    if is_classifier(config):
        out.write_json("metrics.json", metrics)
        plot_report(metric.report, out)
        return metrics
    found = metric.detections
    names = relative_names(files)
    images = [dict(image_id=x.id, file_name=name.as_posix()) for x, name in zip(split.scenes, names, strict=True)]
    records = to_records(found, images, profile.classes, category_ids_in(split, profile.classes))
    out.write_json("predictions.json", records)
    metric.report.metrics = metrics
    write_report(metric.report, found, split, metric.protocol, out)
    if pictures:
        _draw_mistakes(found.take(found.scores >= metric.score_thr), split, profile, pictures)
    return metrics
