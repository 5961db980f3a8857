"""MMEngine's runner with this project's checkpoints, and with its log kept off the console."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mmengine.runner import Runner
from torch import nn

from ..datasets.profile import DataProfile
from ..errors import InputError
from .checkpoint import build_model, drop_training_parts, load_encoder, load_weights, new_checkpoint, write_checkpoint
from .config import building, is_classifier
from .transfer import transferred


class DetectionRunner(Runner):
    """Set `profile` and `start_from` after building it. Only the hooks that the config lists are registered."""

    profile: DataProfile
    start_from: tuple[str | Path, dict] | None = None  # a checkpoint's name and content

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.best_metrics: dict[str, Any] = {}
        self.cleanup = ExitStack()  # for hooks: closed however the run ends
        super().__init__(*args, **kwargs)

    def build_logger(self, *args: Any, **kwargs: Any) -> logging.Logger:
        logger = super().build_logger(*args, **kwargs)
        logger.handlers[0].setLevel(logging.ERROR)  # the console's
        return logger

    def build_model(self, model: Any) -> nn.Module:
        return build_model(model, self.cfg.filename)

    def build_train_loop(self, loop: Any) -> Any:
        with building("a training loop or loader", self.cfg.filename):
            return super().build_train_loop(loop)

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        with building("an optimiser", self.cfg.filename):
            return super().build_optim_wrapper(optim_wrapper)

    def register_default_hooks(self, hooks: dict | None = None) -> None:
        for hook in filter(None, (hooks or {}).values()):
            self.register_hook(hook)

    def dump_config(self) -> None:
        """Beside the log: in the work folder itself it could replace the user's own config."""
        self.cfg.dump(Path(self.log_dir) / "config.py")

    def save(self, name: str, resumable: bool) -> None:
        loop = self.train_loop
        meta = dict(epoch=loop.epoch, iter=loop.iter, minutes=loop.seconds / 60, best_metrics=self.best_metrics)
        checkpoint = new_checkpoint(self.model, self.cfg, self.profile, **meta)
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)  # EMAHook puts the average in state_dict
        if resumable:
            checkpoint.update(loop=loop.state_dict(), optimizer=self.optim_wrapper.state_dict())
        else:
            drop_training_parts(checkpoint, self.model)
        if not all(tensor.isfinite().all() for tensor in checkpoint["state_dict"].values()):
            raise InputError(
                f"The weights are not finite at step {loop.iter}, so {name} is left as it was. "
                "Lower optim_wrapper.optimizer.lr with --cfg-options."
            )
        write_checkpoint(checkpoint, Path(self.work_dir) / name)

    def load_or_resume(self) -> None:
        if self.start_from is None:
            return
        source, checkpoint = self.start_from
        from_classifier = is_classifier(checkpoint["config"]) and not is_classifier(self.cfg) and not self._resume
        if self.cfg.get("fine_tune") and not self._resume:
            target = self.model
            if from_classifier and hasattr(self.model.backbone, "encoder"):
                target = nn.ModuleDict(dict(backbone=self.model.backbone.encoder))
            weights = transferred(target, checkpoint, self.profile.classes, self.profile.preprocessing.bands)
            checkpoint = checkpoint | dict(state_dict=weights)
        if from_classifier:
            load_encoder(self.model, checkpoint["state_dict"], source)
            return
        load_weights(self.model, checkpoint["state_dict"], source)  # first, for its clear error
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        if self._resume:
            self.model.load_state_dict(checkpoint["state_dict"])  # EMAHook has put the trained weights back
            self.optim_wrapper.load_state_dict(checkpoint["optimizer"])
            self.train_loop.load_state_dict(checkpoint["loop"])
            self.best_metrics = checkpoint["meta"]["best_metrics"]
