"""Training and testing. Everything that the user gave is checked before any work starts."""

import os
from dataclasses import replace
from pathlib import Path

from mmengine import Config
from mmengine.device import get_device

from ..console import console
from ..datasets.profile import DataProfile, profile_split, require_same_classes, split_file
from ..engine.checkpoint import read_checkpoint, stored_profile
from ..engine.config import fit_loader, fit_model
from ..engine.memory import keep_freed_memory
from ..engine.runner import DetectionRunner
from ..errors import InputError
from ..files import write_json
from ..ops import scan_backend


def _label_file(config: Config, split: str) -> Path:
    if not config.get("data_root"):
        raise InputError("Name the dataset with --data. `super-mamba convert` makes one.")
    return split_file(Path(config.data_root), split)


def _runner(config: Config, profile: DataProfile, start_from: tuple[str | Path, dict] | None) -> DetectionRunner:
    backend = scan_backend(get_device())
    fit_model(config, profile)
    keep_freed_memory()
    runner = DetectionRunner.from_cfg(config)
    runner.profile, runner.start_from = profile, start_from
    runner.logger.info(f"Scan backend: {backend}")
    console.print(f"Classes: {', '.join(profile.classes)}. Bands: {profile.bands}. Image scale: {profile.scale:g}.")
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
    return (config.load_from, read_checkpoint(config.load_from)) if config.get("load_from") else None


def train(config: Config, epochs: int | None = None, minutes: float | None = None) -> dict[str, float]:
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

    train_file, val_file = _label_file(config, "train"), _label_file(config, "val")
    profile = profile_split(train_file)
    require_same_classes(profile_split(val_file).classes, val_file, profile.classes, train_file)
    if start_from:
        stored = stored_profile(start_from[1])
        require_same_classes(profile.classes, train_file, stored.classes, start_from[0])
        profile = stored if resumed else replace(stored, scale=profile.scale)
    fit_loader(config.train_dataloader, profile, train_file)
    fit_loader(config.val_dataloader, profile, val_file)
    if config.train_dataloader.num_workers == "auto":
        # On a CPU the network needs every core, and crops from the cache cost little.
        config.train_dataloader.num_workers = 0 if get_device() == "cpu" else min((os.cpu_count() or 1) // 2, 8)

    runner = _runner(config, profile, start_from)
    with runner.cleanup:
        runner.train()
    if resumed and start_from and runner.iter == start_from[1]["loop"]["iter"]:
        console.print("This run had already used its budget. Give a larger --epochs or --max-time to train on.")
    return runner.best_metrics


def test(
    config: Config, source: str, split: str = "val", show_dir: Path | None = None, score_thr: float = 0.25
) -> dict[str, float]:
    """Score the checkpoint `source` on a split of `config.data_root`, into `config.work_dir`/metrics.json."""
    checkpoint, label_file = read_checkpoint(source), _label_file(config, split)
    profile = stored_profile(checkpoint)
    require_same_classes(profile_split(label_file).classes, label_file, profile.classes, source)
    fit_loader(config.test_dataloader, profile, label_file)
    config.resume = False
    config.custom_hooks = [dict(type="PicturesHook", folder=str(show_dir), score_thr=score_thr)] if show_dir else []
    runner = _runner(config, profile, (source, checkpoint))
    with runner.cleanup:
        metrics = runner.test()
    write_json(Path(config.work_dir) / "metrics.json", metrics)
    return metrics
