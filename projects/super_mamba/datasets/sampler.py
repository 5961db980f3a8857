"""The order of training images."""

from collections.abc import Iterator
from itertools import count

import numpy as np
from mmdet.registry import DATA_SAMPLERS
from torch.utils.data import Sampler

from .dataset import LabelledImages


@DATA_SAMPLERS.register_module()
class RareClassSampler(Sampler):
    """An endless stream of (image, augmentation seed) that depends only on `seed`, and begins at sample `start`.

    An image's chance goes with the root of its objects' summed class weights. That favours rare classes, and gives a
    crowded image more draws, but fewer for each object. An empty image counts as one object of the commonest class.
    With a `power` of 0 in place of the root, each epoch is a plain shuffle.
    """

    def __init__(self, dataset: LabelledImages, seed: int, power: float = 0.5) -> None:
        chances = (dataset.class_counts @ dataset.class_weights).clip(min=dataset.class_weights.min()) ** power
        self.bounds = np.cumsum(chances) / chances.sum()
        self.seed, self.start = seed, 0

    def __len__(self) -> int:
        return len(self.bounds)

    def __iter__(self) -> Iterator[tuple[int, int]]:
        size = len(self)
        first_epoch, skipped = divmod(self.start, size)
        for epoch in count(first_epoch):
            random = np.random.default_rng([self.seed, epoch])
            # Evenly spaced draws give every image its share within one epoch.
            images = np.searchsorted(self.bounds[:-1], (random.permutation(size) + random.random()) / size)
            samples = list(zip(images.tolist(), random.integers(2**32, size=size).tolist(), strict=True))
            yield from samples[skipped if epoch == first_epoch else 0 :]
