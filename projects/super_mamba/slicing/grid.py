"""Where the tiles lie."""

import numpy as np


def _starts(length: int, size: int, step: int) -> list[int]:
    return [*range(0, length - size, step), max(length - size, 0)]


def tile_grid(width: int, height: int, size: int, overlap: float) -> np.ndarray:
    """SAHI's tiles as rows of corners, row by row. The last of a row or column moves back, so all are of one size."""
    step = size - int(overlap * size)
    lefts, tops = (x.ravel() for x in np.meshgrid(_starts(width, size, step), _starts(height, size, step)))
    return np.column_stack([lefts, tops, lefts + min(size, width), tops + min(size, height)])
