"""Scoring a checkpoint on a split."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.dist import is_main_process

from ..console import tracked
from ..datasets.labels import Split
from ..datasets.profile import DataProfile
from ..engine.checkpoint import read_checkpoint, stored_profile
from ..engine.config import is_classifier
from ..errors import InputError
from ..evaluation.tables import Detections, to_records
from ..files import relative_names, write_json
from ..slicing.settings import Slicing
from ..visualization.boxes import draw_view, mistake_marks, picture_paths, save_picture
from ..visualization.plots import plot_report
from .evaluate import write_report
from .runs import build_runner, config_split, fit_scoring


def _draw_mistakes(found: Detections, split: Split, profile: DataProfile, paths: list[Path]) -> None:
    for index, scene in enumerate(tracked(split.scenes, "Drawing")):
        marks = mistake_marks(found.take(found.images == index), scene, profile.classes)
        save_picture(draw_view(profile.preprocessing.open(scene.path, scene.partner), marks), paths[index])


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
    pictures = picture_paths(files, show_dir, [x.partner for x in split.scenes if x.partner]) if show_dir else []
    config.update(resume=False, fine_tune=None, custom_hooks=[])
    runner = build_runner(config, profile, (source, checkpoint))
    with runner.cleanup:
        metrics = runner.test()
    if not is_main_process():
        return metrics
    metric, folder = runner.test_evaluator.metrics[0], Path(config.work_dir)
    if is_classifier(config):
        write_json(folder / "metrics.json", metrics)
        plot_report(metric.report, folder / "curves")
        return metrics
    found, names = metric.detections, [name.as_posix() for name in relative_names(files)]
    write_json(folder / "predictions.json", to_records(found, names, profile.classes, profile.category_ids))
    write_report(metric.report, found, split, metric.protocol, folder)
    if show_dir:
        _draw_mistakes(found.take(found.scores >= metric.score_thr), split, profile, pictures)
    return metrics
