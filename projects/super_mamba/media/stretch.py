"""From a sensor's values to 8 bits."""

from functools import cached_property

import cv2
import numpy as np

from .scene_range import scene_range, specks_and_lines

MID_GREY = 114  # zero in the network's input, and what crops are padded with
# A region beyond the scene's range gets this share of the grey levels, times the root of its share of the image.
REGION_LEVELS = 0.2


class _Curve:
    """Linear around the median of `values`, and logarithmic toward the extremes."""

    def __init__(self, values: np.ndarray, percentile: float, gain: float) -> None:
        self.gain = gain
        low, self.median, high = np.percentile(values if values.size else 0, [percentile, 50, 100 - percentile])
        self.spread = (high - low) / 4
        if not self.spread:  # on a flat background the outliers set the scale; if the sample has none, any saturate
            outliers = np.abs(values[values != self.median] - self.median)
            self.spread = (np.median(outliers) if outliers.size else 1e-12) / 4

    def __call__(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore", invalid="ignore"):  # a fill value is often the largest float that there is
            offsets = (values - self.median).astype(np.float32) / np.float32(self.spread)
            return (MID_GREY + self.gain * np.arcsinh(offsets)).clip(0, 255)


class Stretch:
    """Maps a 16-bit or float band to uint8. `sample` is an even grid of its pixels, masked where they are no data.

    Small targets are an image's outliers, so clipping at a percentile would flatten them, and scaling from the minimum
    to the maximum would let one hot pixel hide them. So the curve is linear over the scene and logarithmic beyond it.
    A far colder or hotter region, such as the sky or a fire, has a curve of its own over a few of the darkest or
    brightest levels.
    """

    def __init__(self, sample: np.ndarray, percentile: float, gain: float) -> None:
        self.dtype = sample.dtype
        grid = np.ma.getdata(sample).astype(np.float64)
        grid[np.ma.getmaskarray(sample) | np.isinf(grid)] = np.nan
        values, low, high, self._stuck, self._fill = scene_range(grid, percentile)
        self._curves = []
        for region in values[values < low], values[values > high]:
            if region.size > values.size * percentile / 100 and np.ptp(region):
                share = REGION_LEVELS * (region.size / values.size) ** 0.5
                self._curves.append((share, _Curve(region, percentile, gain)))
        scene = _Curve(values[(values >= low) & (values <= high)], percentile, gain)
        self._curves.append((1 - sum(share for share, _ in self._curves), scene))

    def _levels(self, values: np.ndarray) -> np.ndarray:
        levels = np.sum([share * curve(values) for share, curve in self._curves], axis=0)
        is_data = np.isfinite(values)
        if self._fill is not None:
            is_data &= values != self._fill
        return np.where(is_data, levels.round(), MID_GREY).astype(np.uint8)

    @cached_property
    def _table(self) -> np.ndarray:
        return self._levels(np.arange(2**16, dtype=np.uint16).view(self.dtype))

    def __call__(self, band: np.ndarray) -> np.ndarray:
        """No-data values and NaN become mid grey, and stuck pixels take their neighbours' level."""
        values = np.ma.getdata(band).astype(self.dtype, copy=False)  # the table is for one byte order
        levels = self._table.take(values.view(np.uint16)) if values.itemsize == 2 else self._levels(values)
        for value in self._stuck:
            # A hot square of 2x2 may be a target that saturates the sensor.
            is_stuck = specks_and_lines(values == value, 2 if value > self._curves[-1][1].median else 3)
            levels[is_stuck] = cv2.medianBlur(levels, 3)[is_stuck]
        levels[np.ma.getmask(band)] = MID_GREY
        return levels
