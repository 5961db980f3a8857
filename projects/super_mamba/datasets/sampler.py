"""The order of training images."""

from collections.abc import Iterator
from itertools import chain, count, cycle, islice

import numpy as np
from mmdet.registry import DATA_SAMPLERS
from mmengine.dist import get_dist_info
from torch.utils.data import Sampler

from .dataset import MIXED_DRAWS, Draw, LabelledImages

# A large scene is decoded for as many patches as it has frames, within these bounds.
FEWEST_PATCHES, MOST_PATCHES = 8, MIXED_DRAWS // 4


@DATA_SAMPLERS.register_module()
class RareClassSampler(Sampler):
    """An endless stream of draws that depends only on `seed` and the loader's shape, and begins at sample `start`.

    A frame's chance goes with its objects' summed class weights to the `power`, which favours rare classes. At 1 all
    objects of a class are drawn equally often; at 0 each epoch of ordinary frames is a plain shuffle. An empty image
    counts as one object of the commonest class.

    A large scene counts as those of its frames that hold objects. Its draws come in visits, each of which goes to one
    of the loader's workers within a short time, so that the worker decodes it once for all of them.

    Several processes take the stream's batches in turn, and `start` counts one process's samples.
    """

    def __init__(self, dataset: LabelledImages, seed: int, power: float = 0.5) -> None:
        holdings = [each if each.size else dataset.class_weights.min(keepdims=True) for each in dataset.holdings]
        self.chances = np.array([(each**power).sum() for each in holdings])
        self.frame_counts, self.epoch_draws, self.seed = dataset.frame_counts, sum(map(len, holdings)), seed
        self.rank, self.processes = get_dist_info()
        self.start, self.batch_size, self.workers = 0, 1, 0  # the training loop sets these
        self.plan_visits(1)

    def plan_visits(self, frame_patches: int) -> None:
        """A visit to an ordinary frame gives `frame_patches` draws."""
        scene_patches = self.frame_counts.clip(FEWEST_PATCHES, MOST_PATCHES)
        self.patches = np.where(self.frame_counts > 1, scene_patches, frame_patches)
        visits = self.chances / self.patches
        self.bounds = np.cumsum(visits) / visits.sum()
        self.epoch_visits = max(round(self.epoch_draws * visits.sum() / self.chances.sum()), 1)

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
        draws = enumerate(self._draws(self.start * self.processes))
        return (draw for index, draw in draws if index // self.batch_size % self.processes == self.rank)
