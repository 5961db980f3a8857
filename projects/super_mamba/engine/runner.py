"""MMEngine's runner as the commands use it. Every part in this package also works on MMEngine's own."""

import logging
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import master_only
from mmengine.model import MMDistributedDataParallel, convert_sync_batchnorm, is_model_wrapper, revert_sync_batchnorm
from mmengine.runner import Runner, load_state_dict
from torch import nn

from ..checkpoints.format import FORMAT, for_mmengine
from ..checkpoints.stored_model import build_model, load_encoder, load_weights
from ..checkpoints.transfer import transferred
from ..configs import building, is_classifier, nested_dicts
from ..devices import choose_device
from .fitting import profile_of_run

_MMENGINES_HOOKS = "runtime_info", "timer", "sampler_seed", "logger", "param_scheduler", "checkpoint"


def bare_model(runner: Any) -> Any:
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


def _is_for_the_console(record: logging.LogRecord) -> bool:
    """Pass errors, and word of weights that do not fit. MMEngine's other warnings are for its own developers."""
    return record.levelno >= logging.ERROR or "do not match exactly" in str(record.msg)


class DetectionRunner(Runner):
    """Adds a choice of device, errors that name the config's part, and a start from weights of other classes.

    `start_from` is the checkpoint that `load_from` names, already read and checked.
    """

    start_from: dict | None = None

    def build_logger(self, *args: Any, **kwargs: Any) -> logging.Logger:
        logger = super().build_logger(*args, **kwargs)
        if any(hook.get("type") == "ProgressHook" for hook in nested_dicts(self.cfg.get("default_hooks"))):
            logger.handlers[0].addFilter(_is_for_the_console)
        return logger

    def _log_env(self, env_cfg: dict) -> None:
        """MMEngine's own runs a C compiler for its version, and the shell complains where there is none."""
        versions = f"Python {platform.python_version()}, PyTorch {torch.__version__}"
        self.logger.info(f"{versions}, on {platform.platform()}. Seed: {self.seed}. Processes: {self.world_size}.")
        self.logger.info(f"Config:\n{self.cfg.pretty_text}")

    def build_model(self, model: Any) -> nn.Module:
        return build_model(model, self.cfg.filename, self.cfg.get("default_scope") or "mmdet")

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        """MMEngine's own would choose the device by itself, and name a GPU for each process."""
        device = choose_device(self.cfg.get("device"))
        if not self.distributed or device.type == "cpu":
            model = revert_sync_batchnorm(model)
        if not self.distributed:
            return model.to(device)
        if model_wrapper_cfg:
            return super().wrap_model(model_wrapper_cfg, model)
        if self.cfg.get("sync_bn"):
            model = convert_sync_batchnorm(model, self.cfg.sync_bn)
        search = self.cfg.get("find_unused_parameters", False)
        return MMDistributedDataParallel(model.to(device), broadcast_buffers=False, find_unused_parameters=search)

    def build_train_loop(self, loop: Any) -> Any:
        with building("a training loop or loader", self.cfg.filename):
            return super().build_train_loop(loop)

    def build_val_loop(self, loop: Any) -> Any:
        with building("a validation loop, loader or evaluator", self.cfg.filename):
            return super().build_val_loop(loop)

    def build_test_loop(self, loop: Any) -> Any:
        with building("a test loop, loader or evaluator", self.cfg.filename):
            return super().build_test_loop(loop)

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        with building("an optimiser", self.cfg.filename):
            return super().build_optim_wrapper(optim_wrapper)

    def build_param_scheduler(self, scheduler: Any) -> Any:
        with building("a scheduler", self.cfg.filename):
            return super().build_param_scheduler(scheduler)

    def register_default_hooks(self, hooks: dict | None = None) -> None:
        """None turns off any default hook. MMEngine takes it only for its own."""
        super().register_default_hooks({key: x for key, x in (hooks or {}).items() if x or key in _MMENGINES_HOOKS})

    def register_hook(self, hook: Any, priority: Any = None) -> None:
        with building("a hook", self.cfg.filename):
            super().register_hook(hook, priority)

    @master_only
    def dump_config(self) -> None:
        """Write it beside the log. In the work folder itself it could replace the user's own config."""
        self.cfg.dump(Path(self.log_dir) / "config.py")

    @contextmanager
    def running(self) -> Iterator[None]:
        """Let hooks tidy up, however the block ends."""
        try:
            yield
        except BaseException:
            self.call_hook("after_error")
            raise

    def _fine_tuned(self, checkpoint: dict, target: nn.Module) -> dict:
        profile = profile_of_run(self)
        return checkpoint | dict(
            state_dict=transferred(target, checkpoint, profile.classes, profile.preprocessing.bands)
        )

    def load_checkpoint(self, filename: str, *args: Any, **kwargs: Any) -> dict:
        if self.start_from is None or filename != self._load_from:
            return super().load_checkpoint(filename, *args, **kwargs)
        checkpoint = for_mmengine(self.start_from)
        model = bare_model(self)
        is_fine_tuning = self.cfg.get("fine_tune") and not self._resume
        is_training = not isinstance(self._train_loop, dict | None)
        self._has_loaded = True
        if is_classifier(checkpoint.get("config")) and not is_classifier(self.cfg) and not self._resume:
            if is_fine_tuning and hasattr(model.backbone, "encoder"):
                checkpoint = self._fine_tuned(checkpoint, nn.ModuleDict(dict(backbone=model.backbone.encoder)))
            load_encoder(model, checkpoint["state_dict"], filename)
            return checkpoint
        if is_fine_tuning:
            checkpoint = self._fine_tuned(checkpoint, model)
        elif checkpoint.get("format") != FORMAT and is_training and not self._resume:
            # As in MMDetection, `load_from` takes what fits of its files, and names the rest.
            load_state_dict(model, checkpoint["state_dict"], logger=self.logger)
            checkpoint["state_dict"] = model.state_dict()
        load_weights(model, checkpoint["state_dict"], filename)  # first, for its clear error
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        if self._resume:
            model.load_state_dict(checkpoint["state_dict"])  # EMAHook has put the trained weights back
        return checkpoint
