"""Where the tiles lie."""

from collections.abc import Sequence

import numpy as np

from ..media.rasters import window_starts


def tile_grid(width: int, height: int, size: int | Sequence[int], overlap: float) -> np.ndarray:
    """Give the corners of SAHI's tiles, row by row. All are of one size, which is a side, or a width and a height."""
    sides = np.broadcast_to(size, 2).tolist()
    starts = (
        window_starts(x, side, side - int(overlap * side)) for x, side in zip((width, height), sides, strict=True)
    )
    lefts, tops = (x.ravel() for x in np.meshgrid(*starts))
    return np.column_stack([lefts, tops, lefts + min(sides[0], width), tops + min(sides[1], height)])
