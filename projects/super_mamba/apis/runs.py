"""What training and testing share."""

from pathlib import Path

from mmengine import Config

from ..console import console
from ..datasets.profile import (
    DataProfile,
    check_images,
    load_split,
    object_sides,
    require_bands,
    require_known_classes,
)
from ..devices import choose_device
from ..engine.config import fit_loader, fit_model, is_classifier
from ..engine.runner import DetectionRunner
from ..engine.stored_model import adopt_stored_sizes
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
    Slicing.of(config.get("slicing"))
    require_known_classes(split, profile.classes, source)
    require_bands(split, check_images(split, profile.preprocessing.bands), profile.preprocessing)
    fit_loader(config[f"{stage}_dataloader"], profile, split.path)
    if is_classifier(config):
        object_sides(split)
    else:
        config[f"{stage}_evaluator"].ann_file = str(split.path)


def build_runner(config: Config, profile: DataProfile, start_from: tuple[str | Path, dict] | None) -> DetectionRunner:
    device = choose_device(config.get("device"))
    backend = scan_backend(device.type)
    fit_model(config, profile)
    if start_from:
        adopt_stored_sizes(config, start_from[1])
    keep_freed_memory()
    runner = DetectionRunner.from_cfg(config)
    runner.profile, runner.start_from = profile, start_from
    runner.logger.info(f"Scan backend: {backend}")
    console.print(f"Classes: {', '.join(profile.classes)}. Input: {profile.preprocessing}.")
    console.print(f"Device: {device}. Scan backend: {backend}. Log: {relative_path(runner.logger.log_file)}")
    return runner
