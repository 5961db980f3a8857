"""Keeping best.pth and last.pth, in this project's checkpoint format."""

import copy
import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmdet.registry import HOOKS
from mmengine.dist import is_main_process
from mmengine.hooks import Hook

from ..checkpoints.format import drop_training_parts, new_checkpoint, read_checkpoint, write_checkpoint
from ..checkpoints.stored_model import load_weights
from ..console import console
from ..datasets.leaks import dataset_fingerprints
from ..datasets.profile import DataProfile
from ..errors import InputError
from ..evaluation.scoring import headline
from ..files import fingerprint, replacing
from ..outputs import OutputFolder
from ..visualization.plots import plot_report
from .fitting import profile_of_run
from .loop import BudgetTrainLoop
from .resuming import follows_scores, optimizer_settings, replay_schedule
from .runner import bare_model
from .scoring_loops import SlicedValLoop

_USUAL_SCORES = "mAP", "bbox_mAP", "mAP50", "f1"  # COCO's, DOTA's or a classifier's


def _validate_unheard(runner: Any) -> dict:
    hooks = runner.hooks
    runner._hooks = []
    try:
        return runner.val_loop.run()
    finally:
        runner._hooks = hooks


def _report(runner: Any) -> Any:
    """Give the curves of the last validation, if a metric has any."""
    return next((metric.report for metric in runner.val_evaluator.metrics if hasattr(metric, "report")), None)


@HOOKS.register_module()
class BestAndLastHook(Hook):
    """Keeps best.pth, the weights with the highest score on val, and last.pth, from which a run resumes.

    Weights that the run starts from are scored first, and are best.pth until they are beaten. No hook hears of that.

    Args:
        seconds_between_saves: How often last.pth is renewed. Under MMEngine's own loops, it waits for an epoch's end.
        save_best: The score to go by, where more is better. By default it is mAP, or else the first one.
    """

    priority = "VERY_LOW"

    def __init__(self, seconds_between_saves: float = 60, save_best: str | None = None) -> None:
        self.seconds_between_saves = seconds_between_saves
        self.save_best = save_best
        self.best_metrics: dict[str, Any] = {}
        self.best_is_start = False  # whether they are those of the weights that the run was given
        self._loaded: dict = {}
        self._unsaved_start: tuple[dict, Any] | None = None  # a checkpoint and its report
        self._is_training = False

    def before_run(self, runner: Any) -> None:
        if hasattr(runner.optim_wrapper, "update_params"):  # in a test it is not built
            self._first_settings = optimizer_settings(runner)

    def after_load_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        self._loaded = checkpoint

    def before_train(self, runner: Any) -> None:
        loaded = self._loaded
        self._loaded = {}
        self._is_training = True
        self._folder = Path(runner.work_dir)
        self._profile = profile_of_run(runner)
        self._saved_time = time.monotonic()
        learned = set(dataset_fingerprints(runner.train_dataloader.dataset).values() if is_main_process() else ())
        self._training_images = sorted(learned.union(loaded.get("training_images", ())))
        val_file = Path(getattr(runner.val_loop and runner.val_dataloader.dataset, "ann_file", None) or "")
        self._val_labels = fingerprint(val_file) if val_file.is_file() else None
        if loaded and runner._resume:
            self._resume(runner, loaded)
        elif any((self._folder / name).exists() for name in ("last.pth", "best.pth")):
            raise InputError(f"{self._folder} holds an earlier run's weights. Resume it, or choose another work_dir.")
        elif loaded and runner.val_loop and not runner.cfg.get("starts_from_base"):  # which know other classes
            self._score_start(runner, loaded, runner._load_from)

    def _resume(self, runner: Any, resumed: dict) -> None:
        if "loop" in resumed and isinstance(runner.train_loop, BudgetTrainLoop):
            runner.train_loop.load_state_dict(resumed["loop"])
            self._note_saved(runner)
        if "param_schedulers" not in resumed:
            replay_schedule(runner, self._first_settings)
        path = self._folder / "best.pth"
        if not path.is_file() or not runner.val_loop:
            return
        self.best_metrics = resumed["meta"].get("best_metrics", {})
        self.best_is_start = resumed["meta"].get("best_is_start", False)
        is_this_run = Path(runner._load_from or path).resolve().parent == self._folder.resolve()
        if resumed["meta"].get("val_labels") != self._val_labels or not is_this_run:  # the scores cannot be compared
            model = bare_model(runner)
            trained = copy.deepcopy(model.state_dict())
            best = read_checkpoint(path)
            load_weights(model, best["state_dict"], path)
            self._score_start(runner, best, path)
            model.load_state_dict(trained)

    def _score_start(self, runner: Any, start: dict, source: Any) -> None:
        """Score the model, which holds the weights of `start`, at their own scale. The run's may be another."""
        profile = self._profile
        loop = runner.val_loop
        if "preprocessing" in start and isinstance(loop, SlicedValLoop) and loop.preprocessing:
            loop.preprocessing = DataProfile.of(start).preprocessing.with_bands(profile.preprocessing.bands)
            profile = replace(profile, preprocessing=loop.preprocessing)
        self.best_metrics = _validate_unheard(runner)
        self.best_is_start = True
        if profile is not self._profile:
            loop.preprocessing = self._profile.preprocessing
        console.print(f"Before training, {source} has {headline(self.best_metrics)} on val.")
        checkpoint = self._checkpoint(runner, profile) | dict(training_images=start.get("training_images", []))
        if runner._resume:
            checkpoint["meta"] |= {key: start["meta"][key] for key in ("epoch", "iter", "minutes")}
        drop_training_parts(checkpoint, bare_model(runner))
        self._unsaved_start = checkpoint, _report(runner)

    def _checkpoint(self, runner: Any, profile: DataProfile, **place: int) -> dict:
        """Describe the model as it is. The tensors are the model's own, not copies."""
        minutes = (runner.message_hub.get_info("seconds") or 0) / 60
        meta = dict(epoch=runner.epoch, iter=runner.iter, minutes=minutes, val_labels=self._val_labels) | place
        meta |= dict(best_metrics=self.best_metrics, best_is_start=self.best_is_start)
        checkpoint = new_checkpoint(bare_model(runner), runner.cfg, profile, **meta)
        return checkpoint | dict(training_images=self._training_images)

    def _write_best(self, checkpoint: dict, report: Any) -> None:
        write_checkpoint(checkpoint, self._folder / "best.pth")
        if report:
            plot_report(report, OutputFolder(self._folder))

    def _averaged(self, runner: Any, name: str, **place: int) -> dict:
        checkpoint = self._checkpoint(runner, self._profile, **place)
        runner.call_hook("before_save_checkpoint", checkpoint=checkpoint)  # EMAHook puts the average in state_dict
        if not all(tensor.isfinite().all() for tensor in checkpoint["state_dict"].values()):
            raise InputError(
                f"The weights are not finite at step {runner.iter}, so {name} is left as it was. "
                "Lower optim_wrapper.optimizer.lr with --cfg-options."
            )
        return checkpoint

    def _save_best(self, runner: Any) -> None:
        if is_main_process():
            checkpoint = self._averaged(runner, "best.pth")
            drop_training_parts(checkpoint, bare_model(runner))
            self._write_best(checkpoint, runner.val_loop and _report(runner))

    def _save_last(self, runner: Any, **place: int) -> None:
        if is_main_process():
            checkpoint = self._averaged(runner, "last.pth", **place)
            checkpoint["optimizer"] = runner.optim_wrapper.state_dict()
            if isinstance(runner.train_loop, BudgetTrainLoop):
                checkpoint["loop"] = runner.train_loop.state_dict()
            if follows_scores(runner):
                checkpoint["param_schedulers"] = [scheduler.state_dict() for scheduler in runner.param_schedulers]
            # The starting weights wait for the first last.pth, so that a run that ends sooner can start anew.
            if self._unsaved_start and self.best_is_start:
                self._write_best(*self._unsaved_start)
            write_checkpoint(checkpoint, self._folder / "last.pth")
            with replacing(self._folder / "last_checkpoint") as pointer:  # where MMEngine's `resume=True` looks
                pointer.write(bytes(self._folder.absolute() / "last.pth"))
        self._unsaved_start = None
        self._saved_time = time.monotonic()

    def _note_saved(self, runner: Any) -> None:
        loop = runner.train_loop
        loop.saved_iter = loop.iter
        path = self._folder / "last.pth"
        loop.advice = f"{path} holds step {loop.iter}. Go on with --resume." if path.is_file() else ""

    def _is_save_due(self) -> bool:
        return time.monotonic() - self._saved_time > self.seconds_between_saves

    def at_resume_point(self, runner: Any, is_urgent: bool) -> None:
        if is_urgent or self._is_save_due():
            self._save_last(runner)
            self._note_saved(runner)

    def after_train_epoch(self, runner: Any) -> None:
        if not isinstance(runner.train_loop, BudgetTrainLoop) and self._is_save_due():
            self._save_last(runner, epoch=runner.epoch + 1)

    def _score(self, metrics: dict[str, Any]) -> float:
        """A metric that was given no detections may report nothing."""
        scores = {key: value for key, value in metrics.items() if isinstance(value, int | float)}
        if self.save_best and scores and self.save_best not in scores:
            raise InputError(f"save_best is {self.save_best!r}, and the scores are {', '.join(scores)}.")
        usual = (key for name in _USUAL_SCORES for key in scores if key.rpartition("/")[2] == name and "AP/" not in key)
        return scores.get(self.save_best or next(usual, next(iter(scores), "")), -math.inf)

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        if not self._is_training:
            return
        score = self._score(metrics)
        best = self._score(self.best_metrics)
        if score > best or (score == best and not (self.best_is_start and best > 0)):
            self.best_metrics = metrics
            self.best_is_start = False
            self._save_best(runner)
        if not isinstance(runner.train_loop, BudgetTrainLoop):
            self._save_last(runner)

    def after_train(self, runner: Any) -> None:
        if not isinstance(runner.train_loop, BudgetTrainLoop):
            self._save_last(runner)
        if not (self._folder / "best.pth").exists() or not runner.val_loop:  # with no score, the last are the best
            self._save_best(runner)
        self._is_training = False
