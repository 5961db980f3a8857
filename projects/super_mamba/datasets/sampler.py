"""The order of training images."""

from collections.abc import Iterator
from itertools import chain, count, cycle, islice
from typing import Any

import numpy as np
from mmdet.registry import DATA_SAMPLERS
from mmengine.dist import get_dist_info, sync_random_seed
from torch.utils.data import Sampler

from .dataset import MIXED_DRAWS, Draw, LabelledImages, contents_of

# A large scene is decoded for as many patches as it has frames, within these bounds.
FEWEST_PATCHES = 8
MOST_PATCHES = MIXED_DRAWS // 4


@DATA_SAMPLERS.register_module()
class RareClassSampler(Sampler):
    """Draws images by what they hold, in an order that depends only on `seed` and the loader's shape.

    A frame's chance goes with its objects' summed class weights to the `power`, which favours rare classes. At 1 all
    objects of a class are drawn equally often; at 0 each epoch of ordinary frames is a plain shuffle. An empty image
    counts as one object of the commonest class.

    A large scene counts as those of its frames that hold objects. After `stream_from`, the draws go on for ever, and a
    large scene's come in visits. Each visit goes to one of the loader's workers within a short time, so that the worker
    decodes the scene once for all of it. Several processes take the stream's batches in turn.
    """

    def __init__(self, dataset: Any, seed: int | None = None, power: float = 0.5) -> None:
        self.dataset = dataset  # which batch samplers look into
        is_ours = isinstance(dataset, LabelledImages)
        contents = dataset.contents if is_ours else contents_of(list(map(dataset.get_data_info, range(len(dataset)))))
        holdings = [x if x.size else contents.class_weights.min(keepdims=True) for x in contents.holdings]
        self.chances = np.array([(x**power).sum() for x in holdings])
        self.epoch_draws = sum(map(len, holdings))
        self.seed = sync_random_seed() if seed is None else seed
        self.rank, self.processes = get_dist_info()
        self.epoch = 0
        self.start: int | None = None  # one process's samples before the stream begins
        self.batch_size = 1
        self.workers = 0
        is_large = (contents.frame_counts > 1) & is_ours
        self._visit_lengths = np.where(is_large, contents.frame_counts.clip(FEWEST_PATCHES, MOST_PATCHES), 1)
        self._plan_visits(np.ones(len(holdings), int))

    def _plan_visits(self, patches: np.ndarray) -> None:
        """`patches` is the number of draws that a visit to each image gives."""
        self.patches = patches
        visits = self.chances / patches
        self.bounds = np.cumsum(visits) / visits.sum()
        self.epoch_visits = max(round(self.epoch_draws * visits.sum() / self.chances.sum()), 1)

    def set_epoch(self, epoch: int) -> None:
        self.epoch = epoch

    def stream_from(self, step: int, batch_size: int, workers: int) -> None:
        """Make the draws one endless stream, which begins at a loader's batch number `step`."""
        self.start = step * batch_size
        self.batch_size = batch_size
        self.workers = workers
        self._plan_visits(self._visit_lengths)

    def __len__(self) -> int:
        return -(-self.epoch_draws // self.processes)

    def _visits(self, first_epoch: int = 0) -> Iterator[tuple[int, int]]:
        """An image and a seed for each."""
        size = self.epoch_visits
        for epoch in count(first_epoch):
            random = np.random.default_rng([self.seed, epoch])
            # Evenly spaced draws give every image its share within one epoch.
            images = np.searchsorted(self.bounds[:-1], (random.permutation(size) + random.random()) / size)
            yield from zip(images.tolist(), random.integers(2**32, size=size).tolist(), strict=True)

    def _rounds(self) -> Iterator[list[Draw]]:
        """Whole visits, with their draws shuffled together."""
        visits = self._visits()
        for number in count():
            turns: list[int] = []
            waiting: list[list[Draw]] = []
            while len(turns) <= MIXED_DRAWS - MOST_PATCHES:
                image, first_seed = next(visits)
                seeds = tuple((first_seed + patch) % 2**32 for patch in range(self.patches[image]))
                turns += [len(waiting)] * len(seeds)
                waiting.append([Draw(image, seed, seeds[:index]) for index, seed in enumerate(seeds)])
            np.random.default_rng([self.seed, number, 1]).shuffle(turns)
            yield [waiting[turn].pop() for turn in turns]

    def _draws(self, start: int) -> Iterator[Draw]:
        """Those of all processes."""
        if self.patches.max() == 1:
            first_epoch, skipped = divmod(start, self.epoch_visits)
            return islice((Draw(*visit) for visit in self._visits(first_epoch)), skipped, None)
        # A loader deals batches to its workers in turn. Each worker takes a new round when it has finished its last.
        rounds = self._rounds()
        workers = [chain.from_iterable(rounds) for _ in range(max(self.workers, 1) * self.processes)]
        return islice(chain.from_iterable(islice(each, self.batch_size) for each in cycle(workers)), start, None)

    def __iter__(self) -> Iterator[Draw]:
        if self.start is None:
            visits = islice(self._visits(self.epoch), self.rank, len(self) * self.processes, self.processes)
            return (Draw(*visit) for visit in visits)
        draws = enumerate(self._draws(self.start * self.processes))
        return (draw for index, draw in draws if index // self.batch_size % self.processes == self.rank)
