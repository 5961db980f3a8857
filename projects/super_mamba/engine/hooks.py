"""What happens around the loops: the learning rate, progress, checkpoints and pictures."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

from mmdet.registry import HOOKS
from mmengine.dist import master_only
from mmengine.hooks import Hook

from ..console import console, progress
from ..evaluation.scoring import headline
from ..files import relative_path
from ..outputs import OutputFolder
from ..visualization.plots import plot_report, plot_runs


@HOOKS.register_module()
class BudgetScheduleHook(Hook):
    """Warm up, hold, and over the budget's last `decay_share` fall to `final_share` of the rate.

    The fall is linear, or with `cosine` half a cosine wave.
    """

    def __init__(
        self, warmup_steps: int = 100, decay_share: float = 2 / 3, final_share: float = 0.01, cosine: bool = False
    ) -> None:
        self.warmup_steps, self.decay_share, self.final_share = warmup_steps, decay_share, final_share
        self.cosine = cosine

    def share_of_rate(self, step: int, spent: float) -> float:
        warmth = max((step + 1) / max(self.warmup_steps, 1), 10 * spent)  # a short run warms up in its first tenth
        left = min((1 - spent) / self.decay_share, 1.0)
        return min(warmth, max(math.sin(left * math.pi / 2) ** 2 if self.cosine else left, self.final_share))

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        share = self.share_of_rate(runner.iter, runner.train_loop.progress)
        for group in runner.optim_wrapper.optimizer.param_groups:
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * share


@HOOKS.register_module()
class ProgressHook(Hook):
    """A progress bar and scores on the console. Mean losses go to the log and the visualiser every `interval` steps."""

    priority = "BELOW_NORMAL"

    def __init__(self, interval: int = 20) -> None:
        self.interval = interval
        self._sums: Counter[str] = Counter()

    def before_run(self, runner: Any) -> None:
        self._report = runner.cleanup.enter_context(progress())

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self._sums.update({name: loss.detach() for name, loss in outputs.items()}, steps=1)
        loop, steps = runner.train_loop, self._sums["steps"]
        if steps < self.interval and loop.progress < 1:
            return
        losses = {name: float(self._sums[name]) / steps for name in outputs}
        scalars = dict(losses, lr=runner.optim_wrapper.get_lr()["lr"][0], minutes=loop.seconds / 60)
        self._sums.clear()
        runner.visualizer.add_scalars(scalars, step=loop.iter)
        runner.logger.info(f"step {loop.iter}  " + "  ".join(f"{name} {value:.4g}" for name, value in scalars.items()))
        self._report(
            loop.progress,
            f"epoch {math.ceil(loop.iter / loop.steps_an_epoch)}  step {loop.iter}  loss {losses['loss']:.1f}",
        )

    def after_val_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self._report(runner.train_loop.progress, f"validating {batch_idx + 1}/{len(runner.val_dataloader)}")

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        scalars = {name: value for name, value in metrics.items() if isinstance(value, float)}
        runner.visualizer.add_scalars(dict(scalars, minutes=runner.train_loop.seconds / 60), step=runner.iter)
        runner.logger.info(f"val at step {runner.iter}: {metrics}")
        console.print(f"val at step {runner.iter}, {runner.train_loop.seconds / 60:.1f} min: {headline(metrics)}")
        for note in metrics["notes"]:
            console.print(note)

    def after_test_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self._report(batch_idx / len(runner.test_dataloader), f"testing {batch_idx + 1}/{len(runner.test_dataloader)}")


@HOOKS.register_module()
class BestAndLastHook(Hook):
    """Keeps best.pth, the averaged weights with the highest score on val, and renews last.pth between validations."""

    priority = "VERY_LOW"

    def __init__(self, seconds_between_saves: float = 60) -> None:
        self.seconds_between_saves = seconds_between_saves

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        loop = runner.train_loop
        if loop.seconds - loop.saved_seconds > self.seconds_between_saves:
            loop.save_last()

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        key = next(key for key in ("mAP", "mAP50", "f1") if key in metrics)  # COCO's, DOTA's or a classifier's
        best = runner.best_metrics.get(key, -math.inf)
        must_be_beaten = runner.best_is_start and best > 0
        if metrics[key] > best or (metrics[key] == best and not must_be_beaten):
            runner.best_metrics = metrics
            runner.best_is_start = False
            runner.save("best.pth", resumable=False)


@HOOKS.register_module()
class CurvesHook(Hook):
    """Keeps the work folder's curves/ up to date: the run so far, and the curves of best.pth on val."""

    priority = "LOWEST"

    @master_only
    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        out = OutputFolder(Path(runner.work_dir))
        plot_runs([relative_path(runner.work_dir)], out.path / "curves/training.png", out=out)
        if runner.best_metrics is metrics:
            plot_report(runner.val_evaluator.metrics[0].report, out)
