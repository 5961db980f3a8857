"""Training. Everything that the user gave is checked before any work starts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from mmengine import Config
from mmengine.dist import is_distributed, is_main_process

from ..console import console
from ..datasets.leaks import image_fingerprints, leak_warnings
from ..datasets.profile import check_images, object_sides, require_bands, require_known_classes
from ..devices import choose_device
from ..engine.checkpoint import read_checkpoint, stored_profile
from ..engine.config import config_profile, differences, fit_loader, is_classifier, restore_options
from ..errors import InputError
from ..files import fingerprint, naming_when_full
from ..labels.coco_file import read_split
from ..labels.scenes import Split
from .runs import build_runner, config_split, fit_scoring


def _check_leaks(train: Split, val: Split, start_from: tuple[str | Path, dict] | None) -> list[str]:
    """Name held-out images that the model learns from. Give the fingerprints of all that it will have learned from."""
    in_train = set(image_fingerprints(train).values())
    learned_before = set(start_from[1].get("training_images", [])) - in_train if start_from else set()
    test_file = train.path.with_name("test.json")
    for split in [val, read_split(test_file)] if test_file.is_file() else [val]:
        warnings = leak_warnings(split, in_train, "are also in train")
        if start_from:
            warnings += leak_warnings(split, learned_before, f"are among those that {start_from[0]} was trained on")
        for warning in warnings:
            console.print(warning)
    return sorted(in_train | learned_before)


def _name_empty_boxes(split: Split) -> None:
    names = [scene.path.name for scene in split.scenes for box in scene.boxes if not scene.inside(box)]
    if names:
        console.print(
            f"Warning: {len(names)} boxes of {split.path} have no area to train on. The first is in {names[0]}."
        )


def _name_changes(config: Config, resumed: dict) -> None:
    """A stored config is never run, so another config file, or new `--cfg-options`, change the recipe."""
    parts = "model", "train_dataloader", "train_cfg", "optim_wrapper", "custom_hooks", "randomness"
    changed = [name for part in parts for name in differences(config.get(part), resumed.get(part), part)]
    if changed := [name for name in changed if not name.endswith(("max_epochs", "max_minutes", "ann_file", "foreach"))]:
        console.print(f"Warning: the run was started with other settings for {', '.join(changed)}.")


def _refuse_earlier_weights(folder: str) -> None:
    if any(Path(folder, name).exists() for name in ("last.pth", "best.pth")):
        raise InputError(f"{folder} holds an earlier run's weights. Go on with --resume, or choose another --work-dir.")


def _starting_point(config: Config) -> tuple[str | Path, dict] | None:
    last = Path(config.work_dir, "last.pth")
    if config.get("resume"):
        if not last.is_file():
            raise InputError(f"There is nothing to resume: {last} does not exist. Start the run without --resume.")
        checkpoint = read_checkpoint(last)
        if "optimizer" not in checkpoint:
            raise InputError(f"{last} holds weights only, so it cannot be resumed.")
        return last, checkpoint
    _refuse_earlier_weights(config.work_dir)
    if config.get("fine_tune") and config.get("load_from"):
        raise InputError("Give either --fine-tune or load_from.")
    source = config.get("fine_tune") or config.get("load_from")
    return (source, read_checkpoint(source)) if source else None


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """A run that has not yet saved leaves no weights to warn off another. The lock ends with its process."""
    try:
        with FileLock(folder / ".lock", timeout=0) if is_main_process() else nullcontext(), naming_when_full(folder):
            yield
    except Timeout as error:
        raise InputError(f"Another run is training in {folder}. Choose another --work-dir.") from error


def _workers(config: Config) -> int:
    """On a CPU the network needs every core, and crops from the cache cost little."""
    if choose_device(config.get("device")).type == "cpu":
        return 0
    return min((os.cpu_count() or 1) // 2 // (max(torch.cuda.device_count(), 1) if is_distributed() else 1), 8)


def train(config: Config, epochs: int | None = None, minutes: float | None = None) -> dict[str, Any]:
    """Train into `config.work_dir` on `config.data_root`, and give the best scores on val.

    `epochs` and `minutes` replace the config's budget, or that of the run being resumed.
    """
    start_from = _starting_point(config)
    resumed = start_from[1]["config"] if start_from and config.get("resume") else None
    if resumed:
        restore_options(config, resumed)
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
        require_bands(train_split, check_images(train_split, stored.preprocessing.bands), stored.preprocessing)
        if config.get("greyscale") and stored.preprocessing.bands != 1:
            raise InputError(f"greyscale=True makes one band, and {start_from[0]} takes {stored.preprocessing.bands}.")
        profile = stored if resumed else replace(stored, preprocessing=replace(found, bands=stored.preprocessing.bands))
    object_sides(val_split)
    fit_scoring(config, "val", val_split, profile, train_split.path)
    _name_empty_boxes(train_split)
    training_images = _check_leaks(train_split, val_split, start_from)
    fit_loader(config.train_dataloader, profile, train_split.path)
    if config.train_dataloader.num_workers == "auto":
        config.train_dataloader.num_workers = _workers(config)

    try:
        with _alone_in(Path(config.work_dir)):
            if not resumed:
                _refuse_earlier_weights(config.work_dir)  # one may have ended during the checks
            runner = build_runner(config, profile, start_from)
            runner.training_images = training_images
            runner.val_labels = fingerprint(val_split.path)
            if resumed:
                _name_changes(config, resumed)
            with runner.cleanup:
                runner.train()
    except torch.OutOfMemoryError as error:
        size = config.train_dataloader.batch_size
        raise InputError(f"The GPU ran out of memory. Lower train_dataloader.batch_size, which is {size}.") from error
    if resumed and start_from and runner.iter == start_from[1]["loop"]["iter"]:
        console.print("This run had already used its budget. Give a larger --epochs or --max-time to train on.")
    elif runner.best_is_start:
        console.print("Training did not beat the weights that it started from, so best.pth holds those.")
    return runner.best_metrics
