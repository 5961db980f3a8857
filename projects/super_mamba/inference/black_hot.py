"""Finding objects in black-hot frames with a network that knows only white-hot ones."""

from functools import partial

import numpy as np

from ..media.polarity import better_polarity
from ..slicing.detection import Network
from ..structures import Instances


def on_negatives(network: Network) -> Network:
    return lambda images: network(255 - images)


def in_either_polarity(network: Network) -> Network:
    """Give a network that also tries the negative of a doubtful image, and keeps the boxes that it is surer of."""

    def on_negative(image: np.ndarray) -> Instances:
        return on_negatives(network)(image[None])[0]

    def run(images: np.ndarray) -> list[Instances]:
        pairs = zip(images, network(images), strict=True)
        return [better_polarity(image[..., 0], found, partial(on_negative, image)) for image, found in pairs]

    return run


def as_white_hot(network: Network, image: np.ndarray) -> np.ndarray:
    """Give the image or its negative: the one whose boxes `in_either_polarity` keeps."""
    (found,) = network(image[None])
    kept = better_polarity(image[..., 0], found, lambda: on_negatives(network)(image[None])[0])
    return image if kept is found else 255 - image
