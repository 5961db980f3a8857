"""From an image of any size to its boxes. Prediction, testing and validation all come through here."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

import numpy as np

from ..media.preprocessing import View, scaled_size
from ..media.rasters import require_at_most
from ..threads import ahead
from .grid import tile_grid
from .settings import Slicing
from .stitching import stitch
from .suppression import suppress

# uint8 [batch, height, width, bands] to each image's rows of corners, score and label, best first
Network = Callable[[np.ndarray], list[np.ndarray]]

# These count the network's pixels. A model that was trained on crops loses accuracy as its input grows.
FRAME_PIXELS = 1024**2  # by default, an image of up to this size goes through whole
TILE_SIDE = 640  # and a larger one in tiles of this side
BATCH_PIXELS = 2 * TILE_SIDE**2
MAX_TILE_PIXELS = 50_000_000  # the network takes memory in proportion to them
EDGE_MARGIN = 2  # a box that ends this close to a tile's edge may be cut by it


def _tile_size(view: View, slicing: Slicing) -> int:
    preprocessing, longest = view.preprocessing, max(view.width, view.height)
    if slicing.size:
        return slicing.size
    if preprocessing.longest_side:  # each tile is resized as a training image was
        side = preprocessing.trained_side or longest
        return side if longest > 2 * side else longest
    is_frame = view.width * view.height * preprocessing.scale**2 <= FRAME_PIXELS
    return longest if is_frame else round(TILE_SIDE / preprocessing.scale)


def _batches(view: View, windows: np.ndarray, size: int) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    """The indices and the pixels of the tiles that hold data."""
    read = enumerate(map(view.read, windows.tolist()))
    tiles = ((index, view.preprocessing.resized(pixels)) for index, (pixels, has_data) in read if has_data)
    while batch := list(islice(tiles, size)):
        indices, images = zip(*batch, strict=True)
        yield indices, np.stack(images)


def _placed(rows: np.ndarray, image: np.ndarray, window: np.ndarray) -> np.ndarray:
    """The network's rows for `image`, in the pixels of the source that `window` was cut from."""
    sides, placed = np.tile(window[2:] - window[:2], 2), rows.astype(np.float64)
    placed[:, :4] = (placed[:, :4] * sides / np.tile(image.shape[1::-1], 2)).clip(0, sides) + np.tile(window[:2], 2)
    return placed


def _on_reversed_bands(network: Network, images: np.ndarray) -> list[np.ndarray]:
    return network(np.ascontiguousarray(images[..., ::-1]))


def merge(
    found: dict[int, np.ndarray], windows: np.ndarray, slicing: Slicing, margin: float = EDGE_MARGIN
) -> np.ndarray:
    """One list from the rows that were `found` in each of the `windows`, by its index."""
    rows = np.concatenate([np.empty((0, 6)), *found.values()])
    if len(windows) == 1 or not len(rows):
        return rows
    if slicing.merge == "stitch":
        tiles = np.repeat(list(found), [len(each) for each in found.values()])
        return stitch(rows, tiles, windows, margin, slicing.threshold)
    return suppress(rows, slicing.merge, slicing.metric, slicing.threshold)


def detect(
    network: Network, view: View, slicing: Slicing, report: Callable[[float], None] = lambda _: None
) -> np.ndarray:
    """Rows of corners in the source's pixels, score and label, best first. `report` hears the share that is done."""
    if view.preprocessing.bgr:
        network = partial(_on_reversed_bands, network)
    size = _tile_size(view, slicing)
    windows = tile_grid(view.width, view.height, size, slicing.overlap)
    tile = min(size, view.width), min(size, view.height)
    scale = view.preprocessing.scale_for(*tile)
    width, height = scaled_size(*tile, scale)
    require_at_most(MAX_TILE_PIXELS, width, height, f"A tile of {view.raster.name}")

    batch = slicing.batch or max(BATCH_PIXELS // (width * height), 1)
    batches, found = _batches(view, windows, batch), {}
    for indices, images in ahead(batches) if len(windows) > batch else batches:
        for index, image, rows in zip(indices, images, network(images), strict=True):
            found[index] = _placed(rows, image, windows[index])
        report((indices[-1] + 1) / len(windows))

    if slicing.whole_image and len(windows) > 1 and found:
        image = view.whole(max(width, height) / max(view.width, view.height))
        windows = np.vstack([windows, (0, 0, view.width, view.height)])
        rows = _placed(network(image[None])[0], image, windows[-1])
        if slicing.merge == "stitch":  # what fits in the overlap, some tile has seen whole, and far better
            rows = rows[(rows[:, 2:4] - rows[:, :2]).max(1) > slicing.overlap * size]
        found[len(windows) - 1] = rows
    return merge(found, windows, slicing, EDGE_MARGIN / scale)
