"""From an image of any size to its boxes. Prediction, testing and validation all come through here."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from ..media.preprocessing import View, scaled_size
from ..media.rasters import require_at_most
from ..structures import Instances
from ..threads import prefetch
from .grid import tile_grid
from .settings import Slicing
from .stitching import stitch
from .suppression import suppress

# A function from uint8 [batch, height, width, bands] to each image's detections, best first
Network = Callable[[np.ndarray], list[Instances]]

# These count the network's pixels. A model that was trained on crops loses accuracy as its input grows.
FRAME_PIXELS = 1024**2  # by default, an image of up to this size goes through whole
TILE_SIDE = 640  # and a larger one in tiles of this side
BATCH_PIXELS = 2 * TILE_SIDE**2
MAX_TILE_PIXELS = 50_000_000  # the network takes memory in proportion to them
EDGE_MARGIN = 2  # a box that ends this close to a tile's edge may be cut by it


def _tile_size(view: View, slicing: Slicing) -> int:
    preprocessing = view.preprocessing
    longest = max(view.width, view.height)
    if slicing.size:
        return slicing.size
    if preprocessing.longest_side:  # each tile is resized as a training image was
        side = preprocessing.trained_side or longest
        return side if longest > 2 * side else longest
    is_frame = view.width * view.height * preprocessing.scale**2 <= FRAME_PIXELS
    return longest if is_frame else round(TILE_SIDE / preprocessing.scale)


def _batches(view: View, windows: np.ndarray, size: int) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    """Yield the indices and the pixels of the tiles that hold data."""
    read = enumerate(map(view.tile, windows.tolist()))
    tiles = ((index, pixels) for index, (pixels, has_data) in read if has_data)
    while batch := list(islice(tiles, size)):
        indices, images = zip(*batch, strict=True)
        yield indices, np.stack(images)


def _placed(detections: Instances, image: np.ndarray, window: np.ndarray) -> Instances:
    """Move the detections in `image` to the pixels of the source that its `window` was cut from."""
    size = window[2:] - window[:2]
    return detections.scaled(size / image.shape[1::-1]).clipped(size).moved(window[:2])


def _on_reversed_bands(network: Network, images: np.ndarray) -> list[Instances]:
    return network(np.ascontiguousarray(images[..., ::-1]))


def merge(
    by_tile: dict[int, Instances],
    windows: np.ndarray,
    slicing: Slicing,
    margin: float = EDGE_MARGIN,
    agnostic: bool = False,
) -> Instances:
    """Make one list of the detections in each of the `windows`, which `by_tile` holds under its index."""
    detections = Instances.concatenate(own.in_image(tile) for tile, own in by_tile.items())
    if len(windows) > 1 and len(detections):
        if slicing.merge == "stitch":
            detections = stitch(detections, windows, margin, slicing.threshold, agnostic)
        else:
            detections = suppress(detections, slicing.merge, slicing.metric, slicing.threshold, agnostic)
    return replace(detections, images=None)


def detect(
    network: Network,
    view: View,
    slicing: Slicing,
    report: Callable[[float], None] = lambda _: None,
    agnostic: bool = False,
    fixed_size: Sequence[int] | None = None,
) -> Instances:
    """Find an image's objects, in the source's pixels and best first.

    `report` is told the share that is done. With `agnostic`, the tiles' boxes are merged whatever their classes.
    `fixed_size` is the width and height of the largest input that the network takes.
    """
    view = view.at_model_scale()
    if view.preprocessing.bgr:
        network = partial(_on_reversed_bands, network)
    size = _tile_size(view, slicing)
    tile = min(size, view.width), min(size, view.height)
    if fixed_size and not view.preprocessing.longest_side and not slicing.size:
        most_width, most_height = (max(int(side / view.preprocessing.scale), 1) for side in fixed_size)
        tile = min(most_width, view.width), min(most_height, view.height)
        size = max(tile)
    windows = tile_grid(view.width, view.height, tile, slicing.overlap)
    scale = view.preprocessing.scale_for(*tile)
    width, height = scaled_size(*tile, scale)
    require_at_most(MAX_TILE_PIXELS, width, height, f"A tile of {view.raster.name}")

    batch_size = slicing.batch or max(BATCH_PIXELS // (width * height), 1)
    batches = _batches(view, windows, batch_size)
    by_tile = {}
    for indices, images in prefetch(batches) if len(windows) > batch_size else batches:
        for index, image, detections in zip(indices, images, network(images), strict=True):
            by_tile[index] = _placed(detections, image, windows[index])
        report((indices[-1] + 1) / len(windows))

    if not by_tile:  # no tile holds data, and only the network knows which columns its table has
        return network(np.zeros((1, 64, 64, view.preprocessing.bands), np.uint8))[0][:0]
    if slicing.whole_image and len(windows) > 1:
        image = view.whole(min(np.divide(fixed_size or [max(width, height)] * 2, (view.width, view.height))))
        windows = np.vstack([windows, (0, 0, view.width, view.height)])
        detections = _placed(network(image[None])[0], image, windows[-1])
        if slicing.merge == "stitch":  # what fits in the overlap, some tile has seen whole, and far better
            detections = detections[detections.sizes.max(1) > slicing.overlap * size]
        by_tile[len(windows) - 1] = detections
    return merge(by_tile, windows, slicing, EDGE_MARGIN / scale, agnostic)
