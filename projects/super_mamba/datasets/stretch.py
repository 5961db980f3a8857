"""From a sensor's values to 8 bits."""

from functools import cached_property

import numpy as np

MID_GREY = 114  # zero in the network's input, and what crops are padded with


class Stretch:
    """Maps a 16-bit or float band to uint8: linear around its median, and logarithmic toward the extremes.

    Small targets are an image's outliers, so clipping at a percentile would flatten them, and scaling from the minimum
    to the maximum would let one hot pixel hide them. `sample` holds values from all over the image.
    """

    def __init__(self, sample: np.ndarray, percentile: float, gain: float) -> None:
        self.gain, self.dtype = gain, sample.dtype
        values = np.ma.masked_invalid(sample.astype(np.float64)).compressed()
        low, self.median, high = np.percentile(values if values.size else 0, [percentile, 50, 100 - percentile])
        outliers = np.abs(values[values != self.median] - self.median)
        # On a flat background the outliers set the scale. If the sample has none, any that there are saturate.
        self.spread = (high - low or (np.median(outliers) if outliers.size else 1e-12)) / 4

    def _levels(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(
            over="ignore", invalid="ignore"
        ):  # a float band's no-data value is often the largest that there is
            offsets = np.nan_to_num((values - self.median).astype(np.float32), nan=0, posinf=0, neginf=0)
            levels = MID_GREY + self.gain * np.arcsinh(offsets / np.float32(self.spread))
        return levels.round().clip(0, 255).astype(np.uint8)

    @cached_property
    def _table(self) -> np.ndarray:
        return self._levels(np.arange(2**16, dtype=np.uint16).view(self.dtype))

    def __call__(self, band: np.ndarray) -> np.ndarray:
        """No-data values and NaN come out as the median does."""
        values = np.ma.getdata(band).astype(self.dtype, copy=False)  # the table is for one byte order
        levels = self._table.take(values.view(np.uint16)) if values.itemsize == 2 else self._levels(values)
        levels[np.ma.getmask(band)] = MID_GREY
        return levels
