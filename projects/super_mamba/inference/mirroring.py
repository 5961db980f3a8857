"""Test-time augmentation: finding objects in an image and in its mirror image."""

import numpy as np

from ..slicing.detection import Network
from ..slicing.suppression import suppress

IOU_THRESHOLD = 0.6


def with_mirror_images(network: Network) -> Network:
    """Give a network that joins the boxes of both views by NMS."""

    def run(images: np.ndarray) -> list[np.ndarray]:
        joined = []
        for plain, mirrored in zip(network(images), network(np.ascontiguousarray(images[:, :, ::-1])), strict=True):
            mirrored[:, [0, 2]] = images.shape[2] - mirrored[:, [2, 0]]
            rows = np.concatenate([plain, mirrored]).astype(np.float64)
            joined.append(suppress(rows, "nms", "iou", IOU_THRESHOLD) if len(rows) else rows)
        return joined

    return run
