"""A training loop that runs for a number of epochs or of minutes."""

import math
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from mmdet.registry import LOOPS
from mmengine.runner import BaseLoop

from ..errors import InputError
from ..ops.numba_launch import seconds_spent_compiling
from ..stopping import Stopped, on_stop
from .batches import Batches
from .distributed import highest

# A single step can overflow and be skipped. This many in a row mean that the weights are lost.
NON_FINITE_STEPS = 20


def _clock() -> float:
    """It stands still while kernels compile, so that the first run after installing trains as long as any other."""
    return time.monotonic() - seconds_spent_compiling()


@LOOPS.register_module()
class BudgetTrainLoop(BaseLoop):
    """Stops at `max_epochs` or `max_minutes`, whichever is set and comes first. Hooks follow `progress`.

    Validation runs every `val_interval` epochs and at the end, and its time counts against `max_minutes`. The first
    `small_crops_share` of the budget has crops that are `small_crops_shrink` times smaller, and more of them.

    After each step, all processes agree on the time, on any signal and on whether the step failed.
    """

    def __init__(
        self,
        runner: Any,
        dataloader: dict,
        max_epochs: int | None,
        max_minutes: float | None,
        val_interval: int,
        small_crops_share: float = 0,
        small_crops_shrink: float = 2,
    ) -> None:
        super().__init__(runner, dataloader)
        if not (0 <= small_crops_share <= 1 <= small_crops_shrink and val_interval >= 1):
            raise ValueError("small_crops_share should be 0 to 1, and small_crops_shrink and val_interval at least 1")
        self.batches, self.small_crops_share = Batches(self.dataloader, small_crops_shrink), small_crops_share
        self.steps_an_epoch = len(self.dataloader)
        self.max_epochs, self.max_minutes, self.val_interval = max_epochs or math.inf, max_minutes, val_interval
        self.max_iters = self.max_epochs * self.steps_an_epoch
        self.iter = self.validated_iter = self.saved_iter = 0
        self.seconds = self.val_seconds = self.saved_seconds = 0.0
        self.failed_steps = 0  # in a row, up to now
        self._signal = 0

    @property
    def epoch(self) -> int:
        return self.iter // self.steps_an_epoch

    @property
    def progress(self) -> float:
        """The share of the budget that is spent. As long as the last validation took is set aside for the final one."""
        by_time = (self.seconds + self.val_seconds) / (60 * self.max_minutes) if self.max_minutes else 0.0
        return min(max(self.iter / self.max_iters, by_time), 1.0)

    def state_dict(self) -> dict:
        names = "iter", "validated_iter", "steps_an_epoch", "seconds", "val_seconds"
        return {name: getattr(self, name) for name in names}

    def load_state_dict(self, state: dict) -> None:
        """With another batch size or number of processes, the run goes on from the same epoch."""
        scale = self.steps_an_epoch / state.get("steps_an_epoch", self.steps_an_epoch)
        self.iter, self.validated_iter = round(state["iter"] * scale), round(state.get("validated_iter", 0) * scale)
        self.seconds, self.val_seconds = state["seconds"], state["val_seconds"]
        self.saved_iter, self.saved_seconds = self.iter, self.seconds

    def save_last(self) -> None:
        """Weights whose loss is not finite do not replace good ones."""
        if not self.failed_steps:
            self.runner.save("last.pth", resumable=True)
            self.saved_iter, self.saved_seconds = self.iter, self.seconds

    def _kept(self) -> str:
        last = Path(self.runner.work_dir, "last.pth")
        return f"{last} holds step {self.saved_iter}. Go on with --resume." if self.saved_iter else ""

    def _hear(self, number: int) -> None:
        """With steps to save, the run stops after the one in hand."""
        self._signal = number
        if self.iter == self.saved_iter:
            raise Stopped(number, self._kept())

    def _seconds_now(self) -> float:
        """The slowest clock counts, since that process has stood still for its compiling."""
        return -highest(self._started - _clock())[0]

    def _stop_if_signalled(self) -> None:
        if number := int(highest(self._signal)[0]):
            if self.iter != self.saved_iter:
                self.save_last()
            raise Stopped(number, self._kept())

    def _step(self) -> None:
        runner = self.runner
        batch = self.batches.take(self.iter, small=self.progress < self.small_crops_share)
        runner.call_hook("before_train_iter", batch_idx=self.iter, data_batch=batch)
        losses = runner.model.train_step(batch, optim_wrapper=runner.optim_wrapper)
        faults = not losses["loss"].isfinite(), getattr(runner.optim_wrapper, "diverged", False)
        bad_loss, bad_gradient = highest(*faults)
        self.failed_steps = self.failed_steps + 1 if bad_loss or bad_gradient else 0
        if self.failed_steps == NON_FINITE_STEPS:
            terms = ", ".join(name for name, value in losses.items() if name != "loss" and not value.isfinite())
            raise InputError(
                f"The {'loss' if bad_loss else 'gradient'}{f' ({terms})' * bool(terms)} has not been finite since step "
                f"{self.iter + 2 - self.failed_steps}. Lower optim_wrapper.optimizer.lr with --cfg-options. "
                f"{self._kept()}".rstrip()
            )
        self.iter, self.seconds = self.iter + 1, self._seconds_now()
        runner.call_hook("after_train_iter", batch_idx=self.iter - 1, data_batch=batch, outputs=losses)

    def _validate(self) -> None:
        self.save_last()
        self._stop_if_signalled()
        self.runner.val_loop.run()
        self.runner.model.train()
        seconds = self._seconds_now()
        self.validated_iter, self.seconds, self.val_seconds = self.iter, seconds, seconds - self.seconds
        self.save_last()

    def run(self) -> Any:
        self._started = _clock() - self.seconds
        self.runner.call_hook("before_train")
        self.runner.model.train()
        with closing(self.batches), on_stop(self._hear):
            while True:
                due = self.progress == 1 or self.iter % (self.val_interval * self.steps_an_epoch) == 0
                if due and self.validated_iter != self.iter and not self.failed_steps:
                    self._validate()
                if self.progress == 1 and not self.failed_steps:
                    break
                self._step()
                self._stop_if_signalled()
        self.runner.call_hook("after_train")
        return self.runner.model
