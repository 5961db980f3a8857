"""An image's stored pixels, read by window: from memory, or from a TIFF that is never held whole."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from pathlib import Path

import numpy as np

from ..errors import InputError
from .images import MAX_PIXELS, require_at_most

Window = Sequence[int]  # left, top, right, bottom
_SAMPLES = 2**18  # enough pixels to find a band's percentiles
_CHUNK_VALUES = 2**22


def window_starts(length: int, size: int, step: int) -> list[int]:
    """Along one side of an image. The last window moves back, to end where the image does."""
    return [*range(0, length - size, step), max(length - size, 0)]


class Raster(ABC):
    name: Path | str
    width: int
    height: int
    bands: int
    dtype: np.dtype
    block: tuple[int, int]  # the width and height of what is decoded at once
    is_geotiff = False

    @abstractmethod
    def read(self, window: Window) -> np.ndarray:
        """[height, width, bands], as a masked array where some values may be no data."""

    def longitudes_latitudes(self, points: np.ndarray) -> np.ndarray:
        """A GeoTIFF's points, [..., 2] of x and y in pixels, as degrees in WGS 84."""
        raise InputError(f"{self.name} gives GeoJSON only with rasterio: pip install 'super-mamba[geo]'.")

    def chunks(self) -> Iterator[Window]:
        """Windows of whole blocks that cover the image, each small enough to work on."""
        width, height = self.block
        width *= max(round((_CHUNK_VALUES / self.bands) ** 0.5 / width), 1)
        height *= max(_CHUNK_VALUES // (self.bands * width * height), 1)
        for top, left in product(range(0, self.height, height), range(0, self.width, width)):
            yield left, top, min(left + width, self.width), min(top + height, self.height)

    @cached_property
    def sample(self) -> np.ndarray:
        """An even grid of pixels, as one column. They are the same pixels however the image is stored."""
        step = max(int((self.width * self.height / _SAMPLES) ** 0.5), 1)
        parts = [
            self.read(chunk)[-chunk[1] % step :: step, -chunk[0] % step :: step].copy().reshape(-1, 1, self.bands)
            for chunk in self.chunks()
        ]
        return np.ma.concatenate(parts)


class ArrayRaster(Raster):
    def __init__(self, pixels: np.ndarray, name: Path | str = "The array") -> None:
        if pixels.ndim not in (2, 3) or not pixels.size or pixels.dtype.kind not in "buif":
            raise InputError(
                f"{name} should be real numbers, [height, width] or [height, width, bands], "
                f"and is {pixels.dtype} {list(pixels.shape)}."
            )
        self.pixels, self.name, self.dtype = np.atleast_3d(pixels), name, pixels.dtype
        self.height, self.width, self.bands = self.pixels.shape
        self.block = self.width, 1
        require_at_most(MAX_PIXELS, self.width, self.height, name)

    def read(self, window: Window) -> np.ndarray:
        left, top, right, bottom = window
        return self.pixels[top:bottom, left:right]
