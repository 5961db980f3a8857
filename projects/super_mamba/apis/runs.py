"""What training and testing share."""

from pathlib import Path
from typing import Any

from mmengine import Config

from ..console import console
from ..datasets.profile import DataProfile, check_images, load_split, object_sides, require_bands, require_known_classes
from ..devices import choose_device
from ..engine.config import is_classifier, load_config, nested_dicts, parse_options
from ..engine.fitting import fit_evaluator, fit_loader, kind
from ..engine.runner import DetectionRunner
from ..engine.stored_model import adopt_stored_sizes
from ..errors import InputError
from ..files import relative_path
from ..labels.scenes import Split
from ..memory import keep_freed_memory
from ..ops import scan_backend
from ..slicing.settings import Slicing

Options = dict[str, Any] | list[str]  # dotted keys with their values, or the words of `--cfg-options`


def run_config(source: str | Path | Config, options: Options | None, data: str | Path | None, **flags: Any) -> Config:
    """Load a config, and change it by the `options` and then by the flags that were given."""
    changes = parse_options(options) if isinstance(options, list) else dict(options or {})
    given = list(changes.items())
    flags |= dict(data_root=data, data_given=bool(data))
    changes |= {key: str(value) if isinstance(value, Path) else value for key, value in flags.items() if value}
    config = load_config(source, changes)
    config.cfg_options = given  # for a later --resume
    return config


def config_split(config: Config, name: str) -> Split:
    if not config.get("data_root"):
        raise InputError("Name the dataset with --data. `super-mamba convert` makes one.")
    return load_split(Path(config.data_root), name)


def fit_scoring(config: Config, stage: str, split: Split, profile: DataProfile, source: Path | str) -> None:
    """Check `split` against the model from `source`, and make it the one that "val" or "test" scores."""
    require_known_classes(split, profile.classes, source)
    require_bands(split, check_images(split, profile.preprocessing.bands), profile.preprocessing)
    fit_loader(config[f"{stage}_dataloader"], profile, split)
    fit_evaluator(config[f"{stage}_evaluator"], profile, split)
    if is_classifier(config):
        object_sides(split)


def _refuse_what_would_be_ignored(config: Config, stage: str) -> None:
    is_sliced = kind(config.get(f"{stage}_cfg") or {}).startswith("Sliced")
    if Slicing.of(config.get("slicing")) != Slicing() and not is_sliced:
        raise InputError(f"slicing needs {stage}_cfg.type=Sliced{stage.capitalize()}Loop.")
    for settings in nested_dicts(config.model):
        if kind(settings) == "soft_nms":
            raise InputError("test_cfg.nms.type is soft_nms, which needs mmcv's compiled operators. Use nms.")


def build_runner(config: Config, stage: str, start_from: tuple[str | Path, dict] | None) -> DetectionRunner:
    """Build the runner for a config that is scored on "val" or "test", with the checkpoint that it starts from."""
    _refuse_what_would_be_ignored(config, stage)
    device = choose_device(config.get("device"))
    backend = scan_backend(device.type)
    if start_from:
        config.load_from = str(start_from[0])
        adopt_stored_sizes(config, start_from[1])
    keep_freed_memory()
    runner = DetectionRunner.from_cfg(config)
    runner.start_from = start_from[1] if start_from else None
    runner.logger.info(f"Scan backend: {backend}")
    if "profile" in config:
        profile = DataProfile.of(config.profile)
        console.print(f"Classes: {', '.join(profile.classes)}. Input: {profile.preprocessing}.")
    console.print(f"Device: {device}. Scan backend: {backend}. Log: {relative_path(runner.logger.log_file)}")
    return runner
