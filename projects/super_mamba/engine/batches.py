"""The training batches, from any step on: first many small crops, then the config's own."""

import os
import signal
from collections.abc import Callable, Iterator
from functools import partial
from threading import Timer
from typing import Any

from torch.utils.data import DataLoader

from ..datasets.transforms import CropAroundObject, LoadImage
from ..stopping import SIGNALS

SIZE_STEP = 32  # the coarsest stride
SMALL_CROPS_A_DECODING = 4  # where the images do not fit in memory, or loading would take longer than the step
WORKERS_GRACE_SECONDS = 20
_SMALL_STREAM = 2**32  # added to the seed, so that the later crops do not repeat the small ones


def _start_worker(start: Callable[[int], None] | None, worker: int) -> None:
    """A signal to the whole job reaches the workers too. They must last until the run has saved itself."""

    def end_later(*_: Any) -> None:
        timer = Timer(WORKERS_GRACE_SECONDS, os._exit, [0])
        timer.daemon = True
        timer.start()

    for number in SIGNALS:
        signal.signal(number, end_later)
    if start:
        start(worker)


class Batches:
    """Small crops have a side of `1 / shrink` of the config's, and a batch of them has as many pixels as any other.

    Only a `CropAroundObject` that zooms, and that cuts no whole images or patches of set sizes, has small crops.
    """

    def __init__(self, loader: Any, shrink: float) -> None:
        self.loader, self.seed = loader, loader.sampler.seed
        steps = loader.dataset.pipeline.transforms
        crops = [x for x in steps if isinstance(x, CropAroundObject) and x.patch is None and not x.whole_share]
        self.crop: CropAroundObject | None = crops[0] if crops else None
        self.size = self.crop.size if self.crop else 0
        self.small_size = min(max(round(self.size / shrink / SIZE_STEP), 2) * SIZE_STEP, self.size)
        self.cached = any(
            isinstance(x, LoadImage) and x.can_keep(loader.dataset.sizes, loader.num_workers) for x in steps
        )
        self._small: bool | None = None
        self._batches: Iterator[dict] = iter(())

    def _stream(self, step: int, small: bool) -> Iterator[dict]:
        loader, sampler, count = self.loader, self.loader.sampler, self.loader.batch_size
        if self.crop:
            self.crop.size = self.small_size if small else self.size
            count = max(round(count * (self.size / self.crop.size) ** 2), 1)
        sampler.batch_size, sampler.workers, sampler.start = count, loader.num_workers, step * count
        sampler.seed = self.seed + _SMALL_STREAM * small
        sampler.plan_visits(SMALL_CROPS_A_DECODING if small and not self.cached else 1)
        kept = "num_workers", "collate_fn", "pin_memory", "prefetch_factor", "timeout", "multiprocessing_context"
        settings = {name: getattr(loader, name) for name in kept}
        start = partial(_start_worker, loader.worker_init_fn)
        return iter(DataLoader(loader.dataset, count, sampler=sampler, worker_init_fn=start, **settings))

    def take(self, step: int, small: bool) -> dict:
        """Steps must follow each other."""
        small = small and self.crop is not None
        if small != self._small:
            self.close()
            self._batches, self._small = self._stream(step, small), small
        return next(self._batches)

    def close(self) -> None:
        """End the workers."""
        self._batches, self._small = iter(()), None
