"""What users see of a run: progress, scores and curves."""

import math
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mmdet.registry import HOOKS
from mmengine.dist import master_only
from mmengine.hooks import Hook

from ..console import console, progress
from ..evaluation.scoring import headline
from ..files import relative_path
from ..outputs import OutputFolder
from ..visualization.plots import has_history, plot_runs


@HOOKS.register_module()
class ProgressHook(Hook):
    """A progress bar and scores on the console. Mean losses go to the log and the visualiser every `interval` steps."""

    priority = "BELOW_NORMAL"

    def __init__(self, interval: int = 20) -> None:
        self.interval = interval
        self._sums: Counter[str] = Counter()
        self._bar = ExitStack()

    def before_run(self, runner: Any) -> None:
        self._report = self._bar.enter_context(progress())
        self._started = time.monotonic()
        self._done = 0.0
        self._first_report: tuple[int, float] | None = None  # its step and minutes
        self._has_estimated = False

    def after_run(self, runner: Any) -> None:
        self._bar.close()

    after_error = after_run  # our runner calls this however a run ends

    def _minutes(self, runner: Any) -> float:
        return (runner.message_hub.get_info("seconds") or time.monotonic() - self._started) / 60

    def _estimate_once(self, runner: Any, step: int) -> None:
        """Say how long a budget of epochs will take. The first steps are left out, being slow."""
        if self._first_report is None:
            self._first_report = step, self._minutes(runner)
        elif not self._has_estimated and not getattr(runner.train_loop, "max_minutes", None):
            self._has_estimated = True
            first_step, first_minutes = self._first_report
            minutes = (self._minutes(runner) - first_minutes) / (step - first_step) * (runner.max_iters - step)
            length = f"{minutes / 60:.1f} hours" if minutes > 120 else f"{max(minutes, 1):.0f} min"
            epochs = math.ceil(runner.max_iters / len(runner.train_dataloader))
            is_chosen = getattr(runner.train_loop, "has_default_budget", False)
            advice = " That suits the amount of data; --epochs or --max-time sets another budget." * is_chosen
            console.print(f"{epochs} epochs are {runner.max_iters:,} steps, which will take about {length}.{advice}")

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self._sums.update({name: loss.detach() for name, loss in outputs.items()}, steps=1)
        steps = self._sums["steps"]
        if steps < self.interval and not self.is_last_train_iter(runner):
            return
        step = runner.iter + 1
        losses = {name: float(self._sums[name]) / steps for name in outputs}
        rate = next(iter(runner.optim_wrapper.get_lr().values()))[0]
        scalars = dict(losses, lr=rate, minutes=self._minutes(runner))
        self._sums.clear()
        self._estimate_once(runner, step)
        runner.visualizer.add_scalars(scalars, step=step)
        runner.logger.info(f"step {step}  " + "  ".join(f"{name} {value:.4g}" for name, value in scalars.items()))
        self._done = max(step / runner.max_iters, getattr(runner.train_loop, "progress", 0))
        epoch = math.ceil(step / len(runner.train_dataloader))
        self._report(self._done, f"epoch {epoch}  step {step}  loss {losses['loss']:.1f}")

    def after_val_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self._report(self._done, f"validating {batch_idx + 1}/{len(runner.val_dataloader)}")

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        step = runner.iter
        minutes = self._minutes(runner)
        scalars = {name: value for name, value in metrics.items() if isinstance(value, float)}
        runner.visualizer.add_scalars(dict(scalars, minutes=minutes), step=step)
        runner.logger.info(f"val at step {step}: {metrics}")
        console.print(f"val at step {step}, {minutes:.1f} min: {headline(metrics)}")
        for note in metrics.get("notes", ()):
            console.print(note)

    def after_test_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self._report(batch_idx / len(runner.test_dataloader), f"testing {batch_idx + 1}/{len(runner.test_dataloader)}")


@HOOKS.register_module()
class CurvesHook(Hook):
    """Keeps the work folder's curves/training.png up to date, from the log of the visualiser's local back end."""

    priority = "LOWEST"

    @master_only
    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        out = OutputFolder(Path(runner.work_dir))
        if has_history(out.path):
            plot_runs([relative_path(out.path)], out.path / "curves/training.png", out=out)
