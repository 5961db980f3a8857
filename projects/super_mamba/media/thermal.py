"""A thermal image as grey of ordinary contrast, whatever its camera was set to."""

import cv2
import numpy as np

from .eight_bit import EightBit
from .enlargement import LONGEST_FRAME
from .palettes import find_palette, to_levels

LEAST_RANGE = 160  # of grey levels; 95% of HIT-UAV's frames span more
MOST_GAIN = 4  # more would make objects of a blank frame's noise
OUTLIERS = 1e-4  # the share of the pixels, at each end, that do not count for the range
SCENE_SAMPLE_SIDE = 1024


def _contrast_table(grey: np.ndarray) -> np.ndarray | None:
    """Give the levels that spread a faint frame over `LEAST_RANGE`, or None if it spans as many."""
    shares = cv2.calcHist([grey], [0], None, [256], [0, 256]).cumsum() / grey.size
    low, high = np.searchsorted(shares, [OUTLIERS, 1 - OUTLIERS])
    if high - low >= LEAST_RANGE:
        return None
    gain = min(LEAST_RANGE / max(high - low, 1), MOST_GAIN)
    middle = (low + high) / 2
    # The fainter the frame, the nearer to mid grey. So nothing clips, and a video does not jump at the limit.
    new_middle = 127.5 + (middle - 127.5) / gain**2
    return ((np.arange(256) - middle) * gain + new_middle).round().clip(0, 255).astype(np.uint8)


class ThermalGrey:
    """Maps the 8-bit windows of one image to [height, width, 1], with one palette and one contrast for all of them."""

    def __init__(self, source: EightBit) -> None:
        self._source = source
        self._palette: int | None = None
        self._table: np.ndarray | None = None
        size = np.array([source.raster.width, source.raster.height])
        is_frame = size.max() <= LONGEST_FRAME  # a part of a scene says nothing of the range of the rest
        is_colour = source.found == 3
        if source.stretches or not (is_frame or is_colour):  # a deep image has been given its contrast already
            return
        margins = np.maximum(size - (LONGEST_FRAME if is_frame else SCENE_SAMPLE_SIDE), 0) // 2
        sample, _ = source.read([*margins.tolist(), *(size - margins).tolist()])
        if is_colour:
            self._palette = find_palette(sample)
        if is_frame:
            self._table = _contrast_table(self._levels(sample))

    def _levels(self, pixels: np.ndarray) -> np.ndarray:
        return self._source.in_model_bands(pixels) if self._palette is None else to_levels(pixels, self._palette)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        levels = self._levels(pixels)
        return levels if self._table is None else np.atleast_3d(cv2.LUT(levels, self._table))
