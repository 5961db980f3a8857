"""MMEngine's runner with this project's checkpoints, and with its log kept off the console."""

import logging
import platform
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import master_only
from mmengine.model import MMDistributedDataParallel, convert_sync_batchnorm, is_model_wrapper, revert_sync_batchnorm
from mmengine.runner import Runner
from torch import nn

from ..datasets.profile import DataProfile
from ..devices import choose_device
from ..errors import InputError
from ..outputs import OutputFolder
from ..visualization.plots import plot_report
from .checkpoint import drop_training_parts, new_checkpoint, read_checkpoint, write_checkpoint
from .config import building, is_classifier
from .starting_weights import ScoredWeights, score_starting_weights
from .stored_model import build_model, load_encoder, load_weights
from .transfer import transferred


class DetectionRunner(Runner):
    """Set `profile` and `start_from` after building it. Only the hooks that the config lists are registered."""

    profile: DataProfile
    start_from: tuple[str | Path, dict] | None = None  # a checkpoint's name and content
    training_images: Sequence[str] = ()  # the fingerprints of all that the weights have learned from
    val_labels: str | None = None  # the fingerprint of the file that `best_metrics` are scores on

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.best_metrics: dict[str, Any] = {}
        self.best_is_start = False  # whether `best_metrics` are those of the weights that the run was given
        self._unsaved_start: ScoredWeights | None = None
        self.cleanup = ExitStack()  # for hooks: closed however the run ends
        super().__init__(*args, **kwargs)

    def build_logger(self, *args: Any, **kwargs: Any) -> logging.Logger:
        logger = super().build_logger(*args, **kwargs)
        logger.handlers[0].setLevel(logging.ERROR)  # the console's
        return logger

    def _log_env(self, env_cfg: dict) -> None:
        """MMEngine's own runs a C compiler for its version, and the shell complains where there is none."""
        versions = f"Python {platform.python_version()}, PyTorch {torch.__version__}"
        self.logger.info(f"{versions}, on {platform.platform()}. Seed: {self.seed}. Processes: {self.world_size}.")
        self.logger.info(f"Config:\n{self.cfg.pretty_text}")

    @contextmanager
    def without_hooks(self) -> Iterator[None]:
        hooks, self._hooks = self.hooks, []
        try:
            yield
        finally:
            self._hooks = hooks

    def build_model(self, model: Any) -> nn.Module:
        return build_model(model, self.cfg.filename)

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        """MMEngine's own would choose the device by itself, and name a GPU for each process."""
        device = choose_device(self.cfg.get("device"))
        if not self.distributed:
            return revert_sync_batchnorm(model).to(device)
        if model_wrapper_cfg:
            return super().wrap_model(model_wrapper_cfg, model)
        if self.cfg.get("sync_bn") and device.type != "cpu":
            model = convert_sync_batchnorm(model, self.cfg.sync_bn)
        search = self.cfg.get("find_unused_parameters", False)
        return MMDistributedDataParallel(model.to(device), broadcast_buffers=False, find_unused_parameters=search)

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

    def new_checkpoint(self, training_images: Sequence[str]) -> dict:
        """Describe the model as it is. The tensors are the model's own, not copies."""
        loop = self.train_loop
        meta = dict(epoch=loop.epoch, iter=loop.iter, minutes=loop.seconds / 60, val_labels=self.val_labels)
        meta |= dict(best_metrics=self.best_metrics, best_is_start=self.best_is_start)
        checkpoint = new_checkpoint(self.bare_model, self.cfg, self.profile, **meta)
        return checkpoint | dict(training_images=list(training_images))

    def _save_start(self) -> None:
        """Write the starting weights along with the first last.pth, so that a run that ends sooner can start anew."""
        if self._unsaved_start and self.best_is_start:
            write_checkpoint(self._unsaved_start.checkpoint, Path(self.work_dir) / "best.pth")
            if self._unsaved_start.report:
                plot_report(self._unsaved_start.report, OutputFolder(Path(self.work_dir)))
        self._unsaved_start = None

    @master_only
    def save(self, name: str, resumable: bool) -> None:
        loop = self.train_loop
        checkpoint = self.new_checkpoint(self.training_images)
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
        self._save_start()
        write_checkpoint(checkpoint, Path(self.work_dir) / name)

    def _keep_until_beaten(self, source: str | Path, checkpoint: dict) -> None:
        self._unsaved_start = score_starting_weights(self, source, checkpoint)
        drop_training_parts(self._unsaved_start.checkpoint, self.bare_model)

    def _resume_best(self, resumed: dict) -> None:
        """Scores on other labels cannot be compared, so best.pth is scored again where val has changed."""
        self.best_metrics = resumed["meta"]["best_metrics"]
        self.best_is_start = resumed["meta"].get("best_is_start", False)
        path = Path(self.work_dir, "best.pth")
        if path.is_file() and resumed["meta"].get("val_labels") != self.val_labels:
            best = read_checkpoint(path)
            load_weights(self.bare_model, best["state_dict"], path)
            self._keep_until_beaten(path, best)
            if self._unsaved_start:
                self._unsaved_start.checkpoint["meta"] |= {x: best["meta"][x] for x in ("epoch", "iter", "minutes")}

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
            self._resume_best(checkpoint)
            model.load_state_dict(checkpoint["state_dict"])  # EMAHook has put the trained weights back
            self.optim_wrapper.load_state_dict(checkpoint["optimizer"])
            self.train_loop.load_state_dict(checkpoint["loop"])
        elif self.val_labels:  # a test has none
            self._keep_until_beaten(source, checkpoint)
