"""A raster of any depth and bands, read as the 8-bit bands that a model takes."""

from collections.abc import Sequence

import cv2
import numpy as np

from ..errors import InputError
from .rasters import Raster, Window
from .stretch import MID_GREY, Stretch


def has_transparency(raster: Raster) -> bool:
    """Whether a raster's last band is a mask. Files cannot say, since tools flag near infrared as alpha too."""
    last = np.nan_to_num(np.ma.getdata(raster.survey.sample)[..., -1])
    highest = np.iinfo(last.dtype).max if last.dtype.kind in "iu" else 1
    opaque = last.max().item()
    is_usual = opaque in (0, 255, 65535, highest)  # GDAL writes 255 in floats and in wide integers too
    return is_usual and bool(np.count_nonzero(last == opaque) >= 0.9 * np.count_nonzero(last))


def bands_convert(found: int, wanted: int) -> bool:
    """Whether an image of `found` bands can be given `wanted` ones. Grey and colour convert into each other."""
    return found == wanted or {found, wanted} == {1, 3}


class EightBit:
    """A raster's `chosen` bands, or all but transparency, with one stretch for all its windows. It must fit `bands`.

    `stretch` is the percentile and the gain of `Stretch`.
    """

    def __init__(self, raster: Raster, bands: int, stretch: tuple[float, float], chosen: Sequence[int] | None) -> None:
        self.raster = raster
        self.bands = bands
        if chosen and max(chosen) > raster.bands:
            raise InputError(
                f"{raster.name} has {raster.bands} band{'s' * (raster.bands > 1)}, so no band {max(chosen)}."
            )
        if chosen:
            may_have_alpha = raster.bands not in (1, 3, *chosen)
        else:
            may_have_alpha = raster.bands != bands and raster.bands in (2, 4, bands + 1 if bands > 3 else None)
        transparent = may_have_alpha and has_transparency(raster)
        self.found = len(chosen) if chosen else raster.bands - transparent
        self._kept: list[int] | slice = [band - 1 for band in chosen] if chosen else slice(self.found)
        if not bands_convert(self.found, bands):
            advice = " Choose among them with --bands." * (self.found > bands and not chosen)
            raise InputError(f"{raster.name} has {self.found} bands, and the model takes {bands}.{advice}")
        # Some programs leave an alpha band that they do not use at zero.
        self.has_holes = transparent and bool(np.ma.getdata(raster.survey.sample)[..., -1].any())
        self.stretches = []
        if raster.dtype != np.uint8 and not raster.survey.is_8_bit[self._kept].all():
            sample = self._data(raster.survey.sample)
            self.stretches = [Stretch(sample[..., band], *stretch) for band in range(self.found)]

    def _data(self, pixels: np.ndarray) -> np.ndarray:
        data = pixels[..., self._kept]
        if not self.has_holes:
            return data
        return np.ma.MaskedArray(data, np.ma.getmaskarray(data) | (np.ma.getdata(pixels)[..., -1:] == 0))

    def read(self, window: Window) -> tuple[np.ndarray, bool]:
        """Give the window with the raster's own bands, and whether it holds any data. 8-bit values stay as they are."""
        pixels = self._data(self.raster.read(window))
        values = np.ma.getdata(pixels)
        missing = np.ma.getmask(pixels)
        if values.dtype.kind == "f":
            missing = missing | np.isnan(values)
        if self.stretches:
            values = np.dstack([stretch(pixels[..., band]) for band, stretch in enumerate(self.stretches)])
        elif values.dtype != np.uint8:  # only no-data values can be out of range
            values = np.where((values >= 0) & (values <= 255), values, MID_GREY).astype(np.uint8)
        return values, not missing.all()

    def in_model_bands(self, pixels: np.ndarray) -> np.ndarray:
        if self.found == self.bands:
            return pixels
        return np.atleast_3d(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY if self.bands == 1 else cv2.COLOR_GRAY2RGB))
