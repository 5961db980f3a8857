"""What training and testing share."""

from pathlib import Path

import torch
from mmengine import Config

from ..checkpoints.stored_layers import bring_layers
from ..configs import is_classifier, kind, parts_of_kind
from ..console import console
from ..datasets.profile import DataProfile, check_images, load_split, require_bands, require_known_classes
from ..datasets.scaling import object_sides
from ..devices import choose_device
from ..engine.fitting import fit_evaluator, fit_loader
from ..engine.runner import DetectionRunner
from ..errors import InputError
from ..files import relative_path
from ..labels.scenes import Split
from ..memory import keep_freed_memory
from ..ops import scan_backend
from ..slicing.settings import Slicing


def config_split(config: Config, name: str) -> Split:
    if not config.get("data_root"):
        raise InputError("Name the dataset with --data. `super-mamba convert` makes one.")
    return load_split(Path(config.data_root), name)


def fit_scoring(config: Config, stage: str, split: Split, profile: DataProfile, source: Path | str) -> None:
    """Check `split` against the model from `source`, and make it the one that "val" or "test" scores."""
    require_known_classes(split, profile.classes, source)
    require_bands(split, check_images(split, profile.preprocessing.bands), profile.preprocessing)
    fit_loader(config, stage, profile, split)
    fit_evaluator(config[f"{stage}_evaluator"], profile, split)
    if is_classifier(config):
        object_sides(split)


def _refuse_what_would_be_ignored(config: Config, stage: str) -> None:
    is_sliced = kind(config.get(f"{stage}_cfg") or {}).startswith("Sliced")
    if Slicing.of(config.get("slicing")) != Slicing() and not is_sliced:
        raise InputError(f"slicing needs {stage}_cfg.type=Sliced{stage.capitalize()}Loop.")
    if config.get("sync_bn") and config.launcher != "none" and choose_device(config.get("device")).type == "cpu":
        raise InputError("sync_bn needs GPUs.")
    if parts_of_kind(config.model, "soft_nms"):
        raise InputError("test_cfg.nms.type is soft_nms, which needs mmcv's compiled operators. Use nms.")


def build_runner(config: Config, stage: str, start_from: tuple[str | Path, dict] | None) -> DetectionRunner:
    """Build the runner for a config that is scored on "val" or "test", with the checkpoint that it starts from."""
    _refuse_what_would_be_ignored(config, stage)
    device = choose_device(config.get("device"))
    backend = scan_backend(device.type)
    if start_from:
        config.load_from = str(start_from[0])
        if not config.get("starts_from_base") and (
            changed := bring_layers(config, start_from[1], start_from[0], stage == "val")
        ):
            parts = dict.fromkeys(name.split(".")[1] for name in changed)
            console.print(f"{start_from[0]} brings its own layers, which differ in: {', '.join(parts)}.")
    if device.type == "cuda" and device.index is not None:
        torch.cuda.set_device(device)  # MMEngine's parts use the current one
    keep_freed_memory()
    runner = DetectionRunner.from_cfg(config)
    runner.start_from = start_from[1] if start_from else None
    runner.logger.info(f"Scan backend: {backend}")
    if "profile" in config:
        profile = DataProfile.of(config.profile)
        console.print(f"Classes: {', '.join(profile.classes)}. Input: {profile.preprocessing}.")
    console.print(f"Device: {device}. Scan backend: {backend}. Log: {relative_path(runner.logger.log_file)}")
    return runner
