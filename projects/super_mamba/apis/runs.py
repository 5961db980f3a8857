"""Training and testing. Everything that the user gave is checked before any work starts."""

import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmengine.device import get_device

from ..console import console, tracked
from ..datasets.labels import Split, read_split
from ..datasets.profile import (
    DataProfile,
    check_images,
    load_split,
    object_sides,
    require_bands,
    require_known_classes,
    shared_images,
)
from ..engine.checkpoint import adopt_stored_sizes, read_checkpoint, stored_profile
from ..engine.config import config_profile, fit_loader, fit_model, is_classifier
from ..engine.memory import keep_freed_memory
from ..engine.runner import DetectionRunner
from ..errors import InputError
from ..evaluation.tables import Detections, to_records
from ..files import relative_names, write_json
from ..ops import scan_backend
from ..slicing.settings import Slicing
from ..visualization.boxes import draw_view, mistake_marks, picture_paths, save_picture
from ..visualization.plots import plot_report
from .evaluate import write_report


def config_split(config: Config, name: str) -> Split:
    if not config.get("data_root"):
        raise InputError("Name the dataset with --data. `super-mamba convert` makes one.")
    return load_split(Path(config.data_root), name)


def _fit_scoring(config: Config, stage: str, split: Split, profile: DataProfile, source: Path | str) -> None:
    """Check `split` against the model from `source`, and make it the one that "val" or "test" scores."""
    Slicing.of(config.get("slicing"))
    require_known_classes(split, profile.classes, source)
    require_bands(split, check_images(split), profile.preprocessing)
    fit_loader(config[f"{stage}_dataloader"], profile, split.path)
    if is_classifier(config):
        object_sides(split)
    else:
        config[f"{stage}_evaluator"].ann_file = str(split.path)


def _name_shared_images(train: Split, others: list[Split]) -> None:
    for split in others:
        if shared := shared_images(train, split):
            names = ", ".join(path.name for path in shared[:10]) + ", ..." * (len(shared) > 10)
            console.print(
                f"Warning: {len(shared)} images of {split.path} are also in train, which flatters its scores: {names}"
            )


def _name_empty_boxes(split: Split) -> None:
    names = [scene.path.name for scene in split.scenes for box in scene.boxes if not scene.inside(box)]
    if names:
        console.print(
            f"Warning: {len(names)} boxes of {split.path} have no area to train on. The first is in {names[0]}."
        )


def _runner(config: Config, profile: DataProfile, start_from: tuple[str | Path, dict] | None) -> DetectionRunner:
    backend = scan_backend(get_device())
    fit_model(config, profile)
    if start_from:
        adopt_stored_sizes(config, start_from[1])
    keep_freed_memory()
    runner = DetectionRunner.from_cfg(config)
    runner.profile, runner.start_from = profile, start_from
    runner.logger.info(f"Scan backend: {backend}")
    console.print(f"Classes: {', '.join(profile.classes)}. Input: {profile.preprocessing}.")
    console.print(f"Device: {get_device()}. Scan backend: {backend}. Log: {os.path.relpath(runner.logger.log_file)}")
    return runner


def _starting_point(config: Config) -> tuple[str | Path, dict] | None:
    last, best = (Path(config.work_dir) / name for name in ("last.pth", "best.pth"))
    if config.get("resume"):
        if not last.is_file():
            raise InputError(f"There is nothing to resume: {last} does not exist.")
        checkpoint = read_checkpoint(last)
        if "optimizer" not in checkpoint:
            raise InputError(f"{last} holds weights only, so it cannot be resumed.")
        return last, checkpoint
    if last.exists() or best.exists():
        raise InputError(
            f"{config.work_dir} holds an earlier run's weights. Go on with --resume, or choose another --work-dir."
        )
    if config.get("fine_tune") and config.get("load_from"):
        raise InputError("Give either --fine-tune or load_from.")
    source = config.get("fine_tune") or config.get("load_from")
    return (source, read_checkpoint(source)) if source else None


def train(config: Config, epochs: int | None = None, minutes: float | None = None) -> dict[str, Any]:
    """Train into `config.work_dir` on `config.data_root`, and give the best scores on val.

    `epochs` and `minutes` replace the config's budget, or that of the run being resumed.
    """
    start_from = _starting_point(config)
    resumed = start_from[1]["config"] if start_from and config.get("resume") else None
    if resumed:
        config.data_root = config.get("data_root") or resumed["data_root"]
        config.train_cfg.update({key: resumed["train_cfg"][key] for key in ("max_epochs", "max_minutes")})
    if epochs or minutes:
        config.train_cfg.update(max_epochs=epochs, max_minutes=minutes)

    train_split, val_split = config_split(config, "train"), config_split(config, "val")
    profile = config_profile(config, train_split)
    if start_from and (resumed or not config.get("fine_tune")):
        stored, found = stored_profile(start_from[1]), profile.preprocessing
        if is_classifier(start_from[1]["config"]) and not is_classifier(config):  # its encoder knows no classes
            stored = replace(profile, preprocessing=stored.preprocessing)
        require_known_classes(train_split, stored.classes, start_from[0])
        require_bands(train_split, found.bands, stored.preprocessing)
        if config.get("greyscale") and stored.preprocessing.bands != 1:
            raise InputError(f"greyscale=True makes one band, and {start_from[0]} takes {stored.preprocessing.bands}.")
        profile = stored if resumed else replace(stored, preprocessing=replace(found, bands=stored.preprocessing.bands))
    object_sides(val_split)
    _fit_scoring(config, "val", val_split, profile, train_split.path)
    _name_empty_boxes(train_split)
    test_file = train_split.path.with_name("test.json")
    _name_shared_images(train_split, [val_split, read_split(test_file)] if test_file.is_file() else [val_split])
    fit_loader(config.train_dataloader, profile, train_split.path)
    if config.train_dataloader.num_workers == "auto":
        # On a CPU the network needs every core, and crops from the cache cost little.
        config.train_dataloader.num_workers = 0 if get_device() == "cpu" else min((os.cpu_count() or 1) // 2, 8)

    runner = _runner(config, profile, start_from)
    try:
        with runner.cleanup:
            runner.train()
    except torch.OutOfMemoryError as error:
        size = config.train_dataloader.batch_size
        raise InputError(f"The GPU ran out of memory. Lower train_dataloader.batch_size, which is {size}.") from error
    if resumed and start_from and runner.iter == start_from[1]["loop"]["iter"]:
        console.print("This run had already used its budget. Give a larger --epochs or --max-time to train on.")
    return runner.best_metrics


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
    _fit_scoring(config, "test", split, profile, source)
    pictures = picture_paths(files, show_dir, [x.partner for x in split.scenes if x.partner]) if show_dir else []
    config.update(resume=False, fine_tune=None, custom_hooks=[])
    runner = _runner(config, profile, (source, checkpoint))
    with runner.cleanup:
        runner.test()
    metric, folder = runner.test_evaluator.metrics[0], Path(config.work_dir)
    if is_classifier(config):
        write_json(folder / "metrics.json", metric.report.metrics)
        plot_report(metric.report, folder / "curves")
        return metric.report.metrics
    found, names = metric.detections, [name.as_posix() for name in relative_names(files)]
    write_json(folder / "predictions.json", to_records(found, names, profile.classes, profile.category_ids))
    write_report(metric.report, found, split, metric.protocol, folder)
    if show_dir:
        _draw_mistakes(found.take(found.scores >= metric.score_thr), split, profile, pictures)
    return metric.report.metrics
