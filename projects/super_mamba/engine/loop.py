"""A training loop that runs for a number of epochs or of minutes."""

import math
import time
from typing import Any

from mmdet.registry import LOOPS
from mmengine.runner import BaseLoop

from ..errors import InputError
from ..ops.numba_launch import seconds_spent_compiling

# A single step can overflow and be skipped. This many in a row mean that the weights are lost.
NON_FINITE_STEPS = 20


def _clock() -> float:
    """It stands still while kernels compile, so that the first run after installing trains as long as any other."""
    return time.monotonic() - seconds_spent_compiling()


@LOOPS.register_module()
class BudgetTrainLoop(BaseLoop):
    """Stops at `max_epochs` or `max_minutes`, whichever is set and comes first. Hooks follow `progress`.

    Validation runs every `val_interval` epochs and at the end, and its time counts against `max_minutes`.
    """

    def __init__(
        self, runner: Any, dataloader: dict, max_epochs: int | None, max_minutes: float | None, val_interval: int
    ) -> None:
        super().__init__(runner, dataloader)
        self.steps_an_epoch = len(self.dataloader)
        self.max_epochs, self.max_minutes, self.val_interval = max_epochs or math.inf, max_minutes, val_interval
        self.max_iters = self.max_epochs * self.steps_an_epoch
        self.iter = 0
        self.seconds = 0.0
        self.val_seconds = 0.0

    @property
    def epoch(self) -> int:
        return self.iter // self.steps_an_epoch

    @property
    def progress(self) -> float:
        """The share of the budget that is spent. As long as the last validation took is set aside for the final one."""
        by_time = (self.seconds + self.val_seconds) / (60 * self.max_minutes) if self.max_minutes else 0.0
        return min(max(self.iter / self.max_iters, by_time), 1.0)

    def state_dict(self) -> dict:
        return dict(iter=self.iter, seconds=self.seconds, val_seconds=self.val_seconds)

    def load_state_dict(self, state: dict) -> None:
        self.iter, self.seconds, self.val_seconds = state["iter"], state["seconds"], state["val_seconds"]

    def run(self) -> Any:
        runner, started = self.runner, _clock() - self.seconds
        runner.call_hook("before_train")
        runner.model.train()
        sampler = self.dataloader.sampler
        sampler.batch_size, sampler.workers = self.dataloader.batch_size, self.dataloader.num_workers
        sampler.start = self.iter * sampler.batch_size
        batches, non_finite = iter(self.dataloader), 0
        while self.progress < 1:
            batch = next(batches)
            runner.call_hook("before_train_iter", batch_idx=self.iter, data_batch=batch)
            losses = runner.model.train_step(batch, optim_wrapper=runner.optim_wrapper)
            non_finite = 0 if losses["loss"].isfinite() else non_finite + 1
            if non_finite == NON_FINITE_STEPS:
                raise InputError(
                    f"The loss has not been finite since step {self.iter + 2 - non_finite}. "
                    "Lower optim_wrapper.optimizer.lr with --cfg-options."
                )
            self.iter += 1
            self.seconds = _clock() - started
            runner.call_hook("after_train_iter", batch_idx=self.iter - 1, data_batch=batch, outputs=losses)
            if self.progress == 1 or self.iter % (self.val_interval * self.steps_an_epoch) == 0:
                runner.val_loop.run()
                runner.model.train()
                self.val_seconds = _clock() - started - self.seconds
                self.seconds += self.val_seconds
        if not runner.best_metrics:  # resumed with its budget spent before any validation
            runner.val_loop.run()
        runner.call_hook("after_train")
        return runner.model
