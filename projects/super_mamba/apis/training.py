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
from mmengine.device import get_device
from mmengine.dist import is_distributed, is_main_process

from ..console import console
from ..datasets.labels import Split, read_split
from ..datasets.profile import object_sides, require_bands, require_known_classes, shared_images
from ..engine.checkpoint import read_checkpoint, stored_profile
from ..engine.config import config_profile, differences, fit_loader, is_classifier
from ..errors import InputError
from ..files import naming_when_full
from .runs import build_runner, config_split, fit_scoring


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


def _name_changes(config: Config, resumed: dict) -> None:
    """A stored config is never run, so forgotten `--cfg-options` change the recipe."""
    parts = "model", "train_dataloader", "train_cfg", "optim_wrapper", "custom_hooks", "randomness"
    changed = [name for part in parts for name in differences(config.get(part), resumed.get(part), part)]
    if changed := [name for name in changed if not name.endswith(("max_epochs", "max_minutes", "ann_file"))]:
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


def _workers() -> int:
    """On a CPU the network needs every core, and crops from the cache cost little."""
    if get_device() == "cpu":
        return 0
    return min((os.cpu_count() or 1) // 2 // (max(torch.cuda.device_count(), 1) if is_distributed() else 1), 8)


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
    fit_scoring(config, "val", val_split, profile, train_split.path)
    _name_empty_boxes(train_split)
    test_file = train_split.path.with_name("test.json")
    _name_shared_images(train_split, [val_split, read_split(test_file)] if test_file.is_file() else [val_split])
    fit_loader(config.train_dataloader, profile, train_split.path)
    if config.train_dataloader.num_workers == "auto":
        config.train_dataloader.num_workers = _workers()

    try:
        with _alone_in(Path(config.work_dir)):
            if not resumed:
                _refuse_earlier_weights(config.work_dir)  # one may have ended during the checks
            runner = build_runner(config, profile, start_from)
            if resumed:
                _name_changes(config, resumed)
            with runner.cleanup:
                runner.train()
    except torch.OutOfMemoryError as error:
        size = config.train_dataloader.batch_size
        raise InputError(f"The GPU ran out of memory. Lower train_dataloader.batch_size, which is {size}.") from error
    if resumed and start_from and runner.iter == start_from[1]["loop"]["iter"]:
        console.print("This run had already used its budget. Give a larger --epochs or --max-time to train on.")
    return runner.best_metrics
