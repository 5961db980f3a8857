"""Test-time augmentation: finding objects in an image and in its mirror image."""

import numpy as np

from ..slicing.detection import Network
from ..structures import Instances
from ..structures.overlap import nms

IOU_THRESHOLD = 0.6


def with_mirror_images(network: Network) -> Network:
    """Give a network that joins the boxes of both views by NMS."""

    def run(images: np.ndarray) -> list[Instances]:
        joined = []
        for plain, mirrored in zip(network(images), network(np.ascontiguousarray(images[:, :, ::-1])), strict=True):
            both = Instances.concatenate([plain, mirrored.mirrored(images.shape[2])]).best_first()
            joined.append(both[nms(both, IOU_THRESHOLD, len(both))])
        return joined

    return run
