"""Where the tiles lie."""

import numpy as np

from ..media.rasters import window_starts


def tile_grid(width: int, height: int, size: int, overlap: float) -> np.ndarray:
    """Give the corners of SAHI's tiles, row by row. All are of one size."""
    step = size - int(overlap * size)
    lefts, tops = (x.ravel() for x in np.meshgrid(window_starts(width, size, step), window_starts(height, size, step)))
    return np.column_stack([lefts, tops, lefts + min(size, width), tops + min(size, height)])
