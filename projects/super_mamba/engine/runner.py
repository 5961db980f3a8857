"""MMEngine's runner with this project's checkpoints, and with its log kept off the console."""

import logging
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mmengine.device import get_device
from mmengine.dist import master_only
from mmengine.model import MMDistributedDataParallel, convert_sync_batchnorm, is_model_wrapper
from mmengine.runner import Runner
from torch import nn

from ..datasets.profile import DataProfile
from ..errors import InputError
from .checkpoint import drop_training_parts, new_checkpoint, write_checkpoint
from .config import building, is_classifier
from .stored_model import build_model, load_encoder, load_weights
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

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        """MMEngine's own would name a GPU for each process."""
        if not self.distributed or model_wrapper_cfg:
            return super().wrap_model(model_wrapper_cfg, model)
        if self.cfg.get("sync_bn") and get_device() != "cpu":
            model = convert_sync_batchnorm(model, self.cfg.sync_bn)
        search = self.cfg.get("find_unused_parameters", False)
        return MMDistributedDataParallel(model.to(get_device()), broadcast_buffers=False, find_unused_parameters=search)

    @property
    def bare_model(self) -> Any:
        return self.model.module if is_model_wrapper(self.model) else self.model

    def build_train_loop(self, loop: Any) -> Any:
        with building("a training loop or loader", self.cfg.filename):
            return super().build_train_loop(loop)

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        with building("an optimiser", self.cfg.filename):
            return super().build_optim_wrapper(optim_wrapper)

    def register_default_hooks(self, hooks: dict | None = None) -> None:
        for hook in filter(None, (hooks or {}).values()):
            self.register_hook(hook)

    @master_only
    def dump_config(self) -> None:
        """Beside the log: in the work folder itself it could replace the user's own config."""
        self.cfg.dump(Path(self.log_dir) / "config.py")

    @master_only
    def save(self, name: str, resumable: bool) -> None:
        loop = self.train_loop
        meta = dict(epoch=loop.epoch, iter=loop.iter, minutes=loop.seconds / 60, best_metrics=self.best_metrics)
        checkpoint = new_checkpoint(self.bare_model, self.cfg, self.profile, **meta)
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)  # EMAHook puts the average in state_dict
        if resumable:
            checkpoint.update(loop=loop.state_dict(), optimizer=self.optim_wrapper.state_dict())
        else:
            drop_training_parts(checkpoint, self.bare_model)
        if not all(tensor.isfinite().all() for tensor in checkpoint["state_dict"].values()):
            raise InputError(
                f"The weights are not finite at step {loop.iter}, so {name} is left as it was. "
                "Lower optim_wrapper.optimizer.lr with --cfg-options."
            )
        write_checkpoint(checkpoint, Path(self.work_dir) / name)

    def load_or_resume(self) -> None:
        if self.start_from is None:
            return
        (source, checkpoint), model = self.start_from, self.bare_model
        from_classifier = is_classifier(checkpoint["config"]) and not is_classifier(self.cfg) and not self._resume
        if self.cfg.get("fine_tune") and not self._resume:
            target = model
            if from_classifier and hasattr(model.backbone, "encoder"):
                target = nn.ModuleDict(dict(backbone=model.backbone.encoder))
            weights = transferred(target, checkpoint, self.profile.classes, self.profile.preprocessing.bands)
            checkpoint = checkpoint | dict(state_dict=weights)
        if from_classifier:
            load_encoder(model, checkpoint["state_dict"], source)
            return
        load_weights(model, checkpoint["state_dict"], source)  # first, for its clear error
        self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        if self._resume:
            model.load_state_dict(checkpoint["state_dict"])  # EMAHook has put the trained weights back
            self.optim_wrapper.load_state_dict(checkpoint["optimizer"])
            self.train_loop.load_state_dict(checkpoint["loop"])
            self.best_metrics = checkpoint["meta"]["best_metrics"]
