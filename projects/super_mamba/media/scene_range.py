"""Telling a deep image's scene from what would drown it in a stretch: borders, dead pixels, the sky or a fire.

Values alone cannot tell them apart, since the sky may fill most of a frame, and a fire spans more values than the
ground. So the image is cut into blocks. The scene is the largest group of blocks that show detail, at about the usual
contrast, and whose values run into each other.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

BLOCK = 16  # pixels
LEAST_BLOCKS = 8
# Averaging 4x4 pixels leaves a quarter of white noise. A block in which more is left than this shows detail.
LEAST_DETAIL = 0.6
LEAST_DETAILED_SHARE = 0.05  # with fewer detailed blocks, the image is a sky or a sea, and all of it is the scene
MOST_CONTRAST = 10  # times the usual block's; a block with more holds a fire, dead pixels or a region's edge
LARGEST_GAP = 12  # between the values of two blocks of one scene, in lower quartiles of the blocks' contrast
# These are in units of the scene's range. An image whose outer percentiles are within REACH of it is ordinary.
REACH = 1.0
MARGIN = 0.3
# Of an image's pixels, so many must have its lowest value, or its highest, for that to be a fault of the sensor.
LEAST_DEAD = 1e-4
LEAST_STUCK_HOT = 1e-3
WIDE_BORDER = 0.3  # as a share of the image


class SceneRange(NamedTuple):
    values: np.ndarray  # all but those that are no data or that fill a border
    low: float
    high: float
    stuck: tuple[float, ...] = ()  # the values of dead or stuck pixels
    fill: float | None = None  # the value of a border that no tag calls no-data


def _blocks(grid: np.ndarray, side: int = BLOCK) -> np.ndarray:
    """Cut [height, width] into [blocks, side * side]."""
    return grid.reshape(-1, side, grid.shape[1] // side, side).swapaxes(1, 2).reshape(-1, side * side)


def _roughness(grid: np.ndarray, side: int) -> np.ndarray:
    """Give the median size of the Laplacian in each block. A smooth gradient has none, and a line hardly any."""
    sizes = np.sort(_blocks(np.abs(cv2.Laplacian(grid, -1)), side))
    return sizes[:, side * side // 2]


def _has_detail(grid: np.ndarray) -> np.ndarray:
    averaged = cv2.resize(grid, None, fx=1 / 4, fy=1 / 4, interpolation=cv2.INTER_AREA)
    return _roughness(averaged, BLOCK // 4) > LEAST_DETAIL * _roughness(grid, BLOCK)


def _ranges_of_groups(lows: np.ndarray, highs: np.ndarray, largest_gap: float) -> list[tuple[float, float]]:
    """Group the blocks whose ranges have no larger gap between them. Give the large groups' ranges, coldest first."""
    order = np.argsort(lows)
    gaps = lows[order][1:] - np.maximum.accumulate(highs[order])[:-1]
    groups = np.split(order, np.flatnonzero(gaps > largest_gap) + 1)
    least_blocks = max(map(len, groups)) / 5
    return [
        (float(np.percentile(lows[group], 1)), float(np.percentile(highs[group], 99)))
        for group in groups
        if len(group) >= least_blocks
    ]


def _core_range(grid: np.ndarray) -> tuple[float, float] | None:
    """Give the range of the values in the scene's blocks, or None if the image is too flat or too small to say."""
    height, width = (side // BLOCK * BLOCK for side in grid.shape)
    covered = grid[:height, :width]
    if covered.size < LEAST_BLOCKS * BLOCK**2:
        return None
    ordered = np.sort(_blocks(cv2.medianBlur(covered, 3)))  # the median takes out dead pixels and lines
    lows = ordered[:, BLOCK**2 // 20]
    highs = ordered[:, -(BLOCK**2) // 20]
    has_content = lows < highs
    if has_content.sum() < LEAST_BLOCKS:
        return None
    is_scene = has_content & _has_detail(covered)
    if is_scene.sum() < max(LEAST_DETAILED_SHARE * has_content.sum(), LEAST_BLOCKS):
        is_scene = has_content
    contrasts = highs - lows
    usual_contrast = np.median(contrasts[is_scene])
    is_scene &= contrasts <= MOST_CONTRAST * usual_contrast
    ranges = _ranges_of_groups(lows[is_scene], highs[is_scene], LARGEST_GAP * np.percentile(contrasts[is_scene], 25))
    areas = [np.count_nonzero((lows <= high) & (highs >= low)) for low, high in ranges]
    # Of groups that cover about as much, the warmest is taken, since a cloudy sky has detail too.
    return [ends for ends, area in zip(ranges, areas, strict=True) if area >= max(areas) / 2][-1]


def specks_and_lines(is_chosen: np.ndarray, side: int) -> np.ndarray:
    """Keep those of the chosen pixels that lie in no square of chosen pixels with this side."""
    square = np.ones((side, side), np.uint8)
    corners = cv2.erode(is_chosen.astype(np.uint8), square, anchor=(0, 0), borderValue=(0,))
    return is_chosen & (cv2.dilate(corners, square, anchor=(side - 1, side - 1)) == 0)


def _stuck_values(grid: np.ndarray, values: np.ndarray, coldest: float, hottest: float) -> Iterator[float]:
    """Yield the extreme values, if they are far beyond the scene's and many specks and lines have just them."""
    for end, least_share in (values.min(), LEAST_DEAD), (values.max(), LEAST_STUCK_HOT):
        if not coldest <= end <= hottest:
            count = np.count_nonzero(specks_and_lines(grid == end, 2))
            if count >= max(least_share * values.size, 8):
                yield float(end)


def scene_range(grid: np.ndarray, percentile: float) -> SceneRange:
    """Find the values of the scene in a float64 band, whose NaNs are no data. An ordinary image's have no limits.

    `percentile` is the stretch's: so many percent of the values at each end can lie anywhere without moving it.
    """
    is_data = ~np.isnan(grid)
    values = grid[is_data]
    filled = grid if is_data.all() or not values.size else np.where(is_data, grid, np.median(values))
    core = _core_range(filled.clip(-1e30, 1e30).astype(np.float32)) if values.size else None
    if core is None:
        return SceneRange(values, -np.inf, np.inf)

    low, high = core
    span = high - low
    rare = values.size * percentile / 100
    too_cold = np.count_nonzero(values < low - REACH * span) > rare
    too_hot = np.count_nonzero(values > high + REACH * span) > rare
    lowest = float(values.min())
    # A sensor may also clip the sky to one value, which must stay dark. So only the usual no-data values count.
    is_fill = lowest < low - REACH * span and (lowest == 0 or lowest <= -999) and np.mean(values == lowest) > 0.01
    stuck = tuple(_stuck_values(grid, values, low - REACH * span, high + REACH * span))
    low = low - MARGIN * span if too_cold else -np.inf
    high = high + MARGIN * span if too_hot else np.inf
    # A border has one value, at an end of the range. A wide one would move the median even from within the limits.
    for end in values.min(), values.max():
        is_border = values == end
        if is_border.mean() > (WIDE_BORDER if low <= end <= high else 0.01):
            values = values[~is_border]
    return SceneRange(values, low, high, stuck, lowest if is_fill else None)
