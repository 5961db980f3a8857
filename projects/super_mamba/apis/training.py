"""Training. Everything that the user gave is checked before any work starts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from mmengine import Config
from mmengine.dist import is_distributed, is_main_process

from ..configs import Options, differences, kind, restore_options, run_config
from ..console import console
from ..devices import choose_device
from ..distributed import processes
from ..engine.checkpoint_hook import BestAndLastHook
from ..engine.fitting import IMAGE_SETTINGS, needs_data
from ..errors import InputError
from ..evaluation.scoring import headline
from ..files import naming_when_full, relative_path
from .runs import build_runner
from .starting_point import Start, last_checkpoint, refuse_earlier_weights, starting_point
from .training_data import fit_to_data


def _name_changes(config: Config, resumed: dict) -> None:
    """Warn where the recipe differs from the resumed run's. A stored config is never run, so the given one counts."""
    parts = "model", "train_dataloader", "train_cfg", "optim_wrapper", "param_scheduler", "custom_hooks", "randomness"
    changed = [name for part in parts for name in differences(config.get(part), resumed.get(part), part)]
    if changed := [name for name in changed if not name.endswith(("max_epochs", "max_minutes", "ann_file"))]:
        console.print(f"Warning: the run was started with other settings for {', '.join(changed)}.")


def _set_budget(config: Config, resumed: dict | None, epochs: int | None, minutes: float | None) -> None:
    loop = config.train_cfg
    if kind(loop) == "BudgetTrainLoop":
        if epochs or minutes:
            loop.update(max_epochs=epochs, max_minutes=minutes)
        elif resumed and kind(resumed.get("train_cfg", {})) == "BudgetTrainLoop":
            loop.update({key: resumed["train_cfg"].get(key) for key in ("max_epochs", "max_minutes")})
        schedulers = config.get("param_scheduler") or []
        for scheduler in schedulers if isinstance(schedulers, list) else [schedulers]:
            spans_the_run = kind(scheduler).startswith(("Cosine", "Poly", "Linear", "OneCycle"))
            if (
                spans_the_run
                and loop.get("max_minutes")
                and not loop.get("max_epochs")
                and not {"end", "T_max", "total_steps"} & scheduler.keys()
            ):
                raise InputError(f"{kind(scheduler)} cannot follow --max-time. Give it an end, or use BudgetLR.")
    elif minutes:
        raise InputError("--max-time needs train_cfg.type=BudgetTrainLoop.")
    elif epochs:
        if "max_epochs" not in loop:
            raise InputError("--epochs needs a train_cfg with max_epochs.")
        loop.max_epochs = epochs


def _workers(config: Config) -> int:
    """Choose the loader's workers. On a CPU the network needs every core, and crops from the cache cost little."""
    if choose_device(config.get("device")).type == "cpu":
        return 0
    return min((os.cpu_count() or 1) // 2 // (max(torch.cuda.device_count(), 1) if is_distributed() else 1), 8)


def _add_teacher(config: Config, resumed: dict | None) -> None:
    if resumed and resumed.get("unlabelled") and not config.get("unlabelled"):
        config.unlabelled = str(resumed["unlabelled"])
    if config.get("unlabelled"):
        if not Path(config.unlabelled).is_dir():
            raise InputError(f"{config.unlabelled} is not a folder. --unlabelled takes a folder of images.")
        hook = dict(config.get("teacher") or {}, type="mmdet.TeacherHook", folder=str(config.unlabelled))
        config.default_hooks = dict(config.get("default_hooks") or {}, teacher=hook)
    elif config.get("teacher"):
        raise InputError("The settings of `teacher` need --unlabelled.")


def _set_options(config: Config, auto_scale_lr: bool) -> None:
    if config.train_dataloader.get("num_workers", "auto") == "auto":
        config.train_dataloader.num_workers = _workers(config)
    if auto_scale_lr:
        if "base_batch_size" not in (config.get("auto_scale_lr") or {}):
            raise InputError("--auto-scale-lr needs auto_scale_lr.base_batch_size in the config.")
        config.auto_scale_lr.enable = True
        config.cfg_options = [*config.cfg_options, ("auto_scale_lr.enable", True)]
    if any(kind(hook) == "EMAHook" for hook in config.get("custom_hooks") or ()):  # it takes the place of ours
        config.get("default_hooks", {}).pop("ema", None)


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """Lock the folder, since a run that has not yet saved leaves no weights to warn off another."""
    try:
        with FileLock(folder / ".lock", timeout=0) if is_main_process() else nullcontext(), naming_when_full(folder):
            yield
    except Timeout as error:
        raise InputError(f"Another run is training in {folder}. Choose another --work-dir.") from error


def _run(config: Config, start: Start | None, resumed: dict | None) -> dict[str, Any]:
    folder = Path(config.work_dir)
    try:
        with _alone_in(folder):
            if not config.get("resume"):
                refuse_earlier_weights(folder)  # one may have ended during the checks
            runner = build_runner(config, "val", start)
            if resumed:
                _name_changes(config, resumed)
            with runner.running():
                runner.train()
    except torch.OutOfMemoryError as error:
        size = config.train_dataloader.batch_size
        raise InputError(f"The GPU ran out of memory. Lower train_dataloader.batch_size, which is {size}.") from error
    keeper = next((hook for hook in runner.hooks if isinstance(hook, BestAndLastHook)), None)
    if start and config.get("resume") and runner.iter == start[1]["meta"]["iter"]:
        console.print("This run had already used its budget. Give a larger --epochs or --max-time to train on.")
    elif keeper and keeper.best_is_start:
        console.print("Training did not beat the weights that it started from, so best.pth holds those.")
    if keeper:
        console.print(f"{folder / 'best.pth'}" + f": {headline(keeper.best_metrics)} on val" * bool(runner.val_loop))
        return keeper.best_metrics
    if last_checkpoint(folder).is_file():
        console.print(f"The last weights are in {relative_path(last_checkpoint(folder))}")
    scalars = runner.message_hub.log_scalars
    return {key.removeprefix("val/"): float(scalars[key].current()) for key in scalars if key.startswith("val/")}


def train(
    config: str | Path | Config,
    data: str | Path | None = None,
    *,
    work_dir: str | Path | None = None,
    epochs: int | None = None,
    max_time: float | None = None,
    resume: bool | str | Path = False,
    fine_tune: str | Path | None = None,
    from_scratch: bool = False,
    unlabelled: str | Path | None = None,
    amp: bool = False,
    auto_scale_lr: bool = False,
    device: str | None = None,
    launcher: str = "none",
    cfg_options: Options | None = None,
) -> dict[str, Any]:
    """Train a config, leave its weights in the work folder, and give the best scores on val.

    The arguments are the options of `super-mamba train`. `epochs` and `max_time`, in minutes, replace the config's
    budget, or that of the run being resumed.
    """
    flags = dict(work_dir=work_dir, fine_tune=fine_tune, device=device, unlabelled=unlabelled, resume=bool(resume))
    config = run_config(config, cfg_options, data, **flags)
    choose_device(config.get("device"))  # so that a wrong one is refused before the data is checked
    config.setdefault("work_dir", str(Path("work_dirs", Path(config.filename or "run").stem)))
    if any(config.get(part) is None for part in ("train_dataloader", "train_cfg", "optim_wrapper")):
        raise InputError(f"{config.filename} needs a train_dataloader, a train_cfg and an optim_wrapper.")
    if amp:
        if kind(config.optim_wrapper) != "AutocastOptimWrapper":
            config.optim_wrapper.type = "mmdet.AutocastOptimWrapper"
        config.optim_wrapper.precision = "mixed"
        config.cfg_options = [*config.cfg_options, ("optim_wrapper.precision", "mixed")]
    with processes(launcher, config.get("device")) as config.launcher:
        # As in MMEngine, a config that has both `resume` and `load_from` resumes that file.
        start = starting_point(config, None if resume is True else resume or config.get("load_from"), from_scratch)
        resumed = start[1].get("config") if start and config.get("resume") else None
        if resumed:
            restore_options(config, resumed)
        _set_budget(config, resumed, epochs, max_time)
        _set_options(config, auto_scale_lr)
        _add_teacher(config, resumed)
        if needs_data(config, "train"):
            fit_to_data(config, start)
        elif needs_data(config, "val") or any(map(config.get, IMAGE_SETTINGS)):
            raise InputError("The config names its own training labels, so it must name val's, and its own scale.")
        return _run(config, start, resumed)
