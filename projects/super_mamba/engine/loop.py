"""A training loop that runs for a number of epochs or of minutes, and can stop and resume at any step."""

import math
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from threading import Timer
from typing import Any

from mmdet.registry import LOOPS
from mmengine.runner import BaseLoop, EpochBasedTrainLoop

from ..datasets.dataset import LabelledImages
from ..datasets.sampler import RareClassSampler
from ..errors import InputError
from ..ops.cpu.launch import seconds_spent_compiling
from ..process_group import highest
from ..stopping import SIGNALS, Stopped, on_stop
from .schedulers import TIME_SPENT

# A single step can overflow and be skipped. This many in a row mean that the weights are lost.
NON_FINITE_STEPS = 20
UNLIMITED_EPOCHS = 10**6  # MMEngine's parts need a number
WORKERS_GRACE_SECONDS = 20
SAMPLES_BY_ROOT = 3500  # the default budget is this many samples, times the square root of those in an epoch
FEWEST_STEPS_BETWEEN_VALIDATIONS = 1000
MOST_VALIDATIONS = 10


def default_epochs(samples_an_epoch: int) -> int:
    """Choose a budget that grows with the data, but more slowly: 495 epochs for 50 images, and 11 for 100,000."""
    return max(round(SAMPLES_BY_ROOT / math.sqrt(samples_an_epoch)), 3)


def _clock() -> float:
    """It stands still while kernels compile, so that the first run after installing trains as long as any other."""
    return time.monotonic() - seconds_spent_compiling()


def _start_worker(start: Callable[[int], None] | None, worker: int) -> None:
    """A signal to the whole job reaches the loader's workers too. They must last until the run has saved itself."""

    def end_later(*_: Any) -> None:
        timer = Timer(WORKERS_GRACE_SECONDS, os._exit, [0])
        timer.daemon = True
        timer.start()

    for number in SIGNALS:
        signal.signal(number, end_later)
    if start:
        start(worker)


def _preload(dataset: Any) -> None:
    """Fill the caches of our datasets, inside any wrappers. Else each worker would keep copies of its own."""
    if isinstance(dataset, LabelledImages):
        dataset.preload()
    for inner in [dataset.dataset] if hasattr(dataset, "dataset") else getattr(dataset, "datasets", ()):
        _preload(inner)


@LOOPS.register_module()
class BudgetTrainLoop(EpochBasedTrainLoop):
    """MMEngine's loop of epochs, which stops at `max_epochs` or `max_minutes`, whichever is set and comes first.

    With neither, the epochs go by the amount of data. With no `val_interval`, validation comes about ten times in a
    long run, and never more often than every 1,000 steps.

    Validation also runs at the end, and its time counts against `max_minutes`. Between steps, hooks hear
    `at_resume_point(runner, is_urgent)`, where they can save the run. All processes agree on the time, on any signal
    and on whether a step failed.
    """

    def __init__(
        self,
        runner: Any,
        dataloader: Any,
        max_epochs: int | None = None,
        max_minutes: float | None = None,
        val_begin: int = 1,
        val_interval: int | None = None,
        dynamic_intervals: list[tuple[int, int]] | None = None,
    ) -> None:
        if val_interval is not None and val_interval < 1:
            raise ValueError("val_interval must be at least 1")
        self.has_default_budget = not (max_epochs or max_minutes)
        BaseLoop.__init__(self, runner, dataloader)  # which builds the loader, whose length the defaults go by
        self.steps_an_epoch = len(self.dataloader)
        if self.has_default_budget:
            max_epochs = default_epochs(len(self.dataloader.sampler) * runner.world_size)
        self._spaces_validations_by_time = val_interval is None and not max_epochs
        if val_interval is None:
            val_interval = max(
                math.ceil(FEWEST_STEPS_BETWEEN_VALIDATIONS / self.steps_an_epoch), (max_epochs or 0) // MOST_VALIDATIONS
            )
        max_epochs = max_epochs or UNLIMITED_EPOCHS
        super().__init__(runner, self.dataloader, max_epochs, val_begin, val_interval, dynamic_intervals)
        self.dataloader.worker_init_fn = partial(_start_worker, self.dataloader.worker_init_fn)
        self.max_minutes = max_minutes
        self.validated_iter = 0
        self.val_seconds = 0.0
        self.failed_steps = 0  # in a row, up to now
        self.saved_iter = 0  # a hook that saves the run sets these two
        self.advice = ""
        self._signal = 0
        self._validated_time = 0.0  # as a share of the budget
        self._batches: Iterator | None = None
        self._set_seconds(0.0)

    def _set_seconds(self, seconds: float) -> None:
        """Schedulers read the share of the time that is spent. The last validation's length is kept for the final."""
        self.seconds = seconds
        self._time_spent = (seconds + self.val_seconds) / (60 * self.max_minutes) if self.max_minutes else 0.0
        self.runner.message_hub.update_info(TIME_SPENT, self._time_spent)
        self.runner.message_hub.update_info("seconds", seconds)

    @property
    def progress(self) -> float:
        """The share of the budget that is spent."""
        return min(max(self._iter / self._max_iters, self._time_spent), 1.0)

    def state_dict(self) -> dict:
        names = "iter", "validated_iter", "steps_an_epoch", "seconds", "val_seconds"
        return {name: getattr(self, name) for name in names}

    def load_state_dict(self, state: dict) -> None:
        """With another batch size or number of processes, the run goes on from the same epoch."""
        scale = self.steps_an_epoch / (state["steps_an_epoch"] or self.steps_an_epoch)
        self._iter = round(state["iter"] * scale)
        self._epoch = self._iter // self.steps_an_epoch
        self.validated_iter = round(state["validated_iter"] * scale)
        self.val_seconds = state["val_seconds"]
        self._set_seconds(state["seconds"])

    def _hear(self, number: int) -> None:
        """With steps to save, the run stops after the one in hand."""
        self._signal = number
        if self._iter == self.saved_iter:
            raise Stopped(number, self.advice)

    def _seconds_now(self) -> float:
        """The slowest clock counts, since that process has stood still for its compiling."""
        return -highest(self._started - _clock())[0]

    def _offer_resume_point(self, is_urgent: bool = False) -> None:
        """Let hooks save the run, unless its loss is not finite. Then stop if a signal has come."""
        number = int(highest(self._signal)[0])
        if not self.failed_steps:
            self.runner.call_hook("at_resume_point", is_urgent=is_urgent or bool(number))
        if number:
            raise Stopped(number, self.advice)

    def _epoch_batches(self, first: int) -> Iterator:
        """Give the epoch's batches from the `first` on. Our sampler's stream, and so its workers, go on for ever."""
        loader = self.dataloader
        if not isinstance(loader.sampler, RareClassSampler) or loader.batch_size is None:
            yield from islice(loader, first, None)
            return
        for _ in range(first, self.steps_an_epoch):
            if self._batches is None:
                loader.sampler.stream_from(self._iter, loader.batch_size, loader.num_workers)
                self._batches = iter(loader)
            yield next(self._batches)

    def restart_loader(self) -> None:
        """Drop the batches that workers have made ahead, so that the next step sees a change in the dataset."""
        self._batches = None

    def _check_finite(self, losses: dict) -> None:
        faults = not losses["loss"].isfinite(), getattr(self.runner.optim_wrapper, "diverged", False)
        bad_loss, bad_gradient = highest(*faults)
        self.failed_steps = self.failed_steps + 1 if bad_loss or bad_gradient else 0
        if self.failed_steps == NON_FINITE_STEPS:
            terms = ", ".join(name for name, value in losses.items() if name != "loss" and not value.isfinite())
            raise InputError(
                f"The {'loss' if bad_loss else 'gradient'}{f' ({terms})' * bool(terms)} has not been finite since step "
                f"{self._iter + 2 - self.failed_steps}. Lower optim_wrapper.optimizer.lr with --cfg-options. "
                f"{self.advice}".rstrip()
            )

    def run_iter(self, idx: int, data_batch: Any) -> None:
        self.runner.call_hook("before_train_iter", batch_idx=idx, data_batch=data_batch)
        losses = self.runner.model.train_step(data_batch, optim_wrapper=self.runner.optim_wrapper)
        self._check_finite(losses)
        self._set_seconds(self._seconds_now())
        if self._time_spent >= 1:  # so that hooks know this for the last step and epoch
            self._max_iters = self._iter + 1
            self._max_epochs = self._epoch + 1
        self.runner.call_hook("after_train_iter", batch_idx=idx, data_batch=data_batch, outputs=losses)
        self._iter += 1

    def _is_done(self) -> bool:
        return (self.progress == 1 and not self.failed_steps) or self.stop_training

    def run_epoch(self) -> None:
        self.runner.call_hook("before_train_epoch")
        self.runner.model.train()
        first = self._iter % self.steps_an_epoch
        for index, batch in enumerate(self._epoch_batches(first), first):
            self.run_iter(index, batch)
            if index + 1 == self.steps_an_epoch or self._is_done():
                break
            self._offer_resume_point()
        self.runner.call_hook("after_train_epoch")
        self._epoch += 1
        self._decide_current_val_interval()
        self._offer_resume_point(is_urgent=self._is_done() or self._is_validation_due())

    def _is_validation_due(self) -> bool:
        if self.runner.val_loop is None or self.validated_iter == self._iter or self.failed_steps:
            return False
        ends_interval = self._iter % (self.val_interval * self.steps_an_epoch) == 0 and self._epoch >= self.val_begin
        if self._spaces_validations_by_time:
            ends_interval &= self._time_spent - self._validated_time >= 1 / MOST_VALIDATIONS
        return ends_interval or self._is_done()

    def _validate(self) -> None:
        self.runner.val_loop.run()
        seconds = self._seconds_now()
        self.validated_iter = self._iter
        self.val_seconds = seconds - self.seconds
        self._set_seconds(seconds)
        self._validated_time = self._time_spent
        self._offer_resume_point(is_urgent=True)

    def run(self) -> Any:
        self._set_seconds(self.runner.message_hub.get_info("seconds"))  # MMEngine's checkpoints bring it back
        self._epoch = self._iter // self.steps_an_epoch
        self.runner.call_hook("before_train")
        self._started = _clock() - self.seconds
        if self.dataloader.num_workers and multiprocessing.get_start_method() == "fork" and not self._is_done():
            _preload(self.dataloader.dataset)
        try:
            with on_stop(self._hear):
                while True:
                    if self._is_validation_due():
                        self._validate()
                    if self._is_done():
                        break
                    self.run_epoch()
        finally:
            self._batches = None  # which ends the workers
        self.runner.call_hook("after_train")
        return self.runner.model
