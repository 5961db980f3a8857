"""An image's stored pixels, read by window: from memory, or from a file that is never held whole."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import InputError

Window = Sequence[int]  # left, top, right, bottom
MAX_PIXELS = 1_000_000_000  # of an image that is decoded whole; DOTA's largest scenes have 400 to 800 million
_SAMPLES = 2**18  # enough pixels to find a band's percentiles
_CHUNK_VALUES = 2**22


class ImageHeader(NamedTuple):
    width: int
    height: int
    bands: int  # the last may turn out to be transparency

    def turned(self, orientation: int) -> "ImageHeader":
        """Give the size as a viewer shows it, for a value of EXIF's and TIFF's orientation tag."""
        return ImageHeader(self.height, self.width, self.bands) if 5 <= orientation <= 8 else self


class Survey(NamedTuple):
    sample: np.ndarray  # an even grid of pixels, the same however the image is stored
    is_8_bit: np.ndarray  # for each band, whether all its values are whole numbers from 0 to 255


@contextmanager
def reading(path: Path | str) -> Iterator[None]:
    """Report any failure of a codec as an `InputError` that names the file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # each codec has errors of its own
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise InputError(f"{path} cannot be read as an image: {cause}.") from error


def require_at_most(limit: int, width: int, height: int, name: Path | str) -> None:
    if width * height > limit:
        raise InputError(f"{name} is {width}x{height}; the limit is {limit:,} pixels.")


def masked(pixels: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    return pixels if mask is None else np.ma.MaskedArray(pixels, np.broadcast_to(mask, pixels.shape))


def window_starts(length: int, size: int, step: int) -> list[int]:
    """Place windows along one side of an image. The last one moves back, to end where the image does."""
    return [*range(0, length - size, step), max(length - size, 0)]


def _is_8_bit(band: np.ndarray) -> bool:
    values = np.ma.compressed(band)
    if values.dtype.kind == "f":
        values = values[np.isfinite(values)]
    return not values.size or bool(values.max() <= 255 and values.min() >= 0 and (values == values.round()).all())


class Raster(ABC):
    name: Path | str
    width: int
    height: int
    bands: int
    dtype: np.dtype
    block: tuple[int, int]  # the width and height of what is decoded at once

    @abstractmethod
    def read(self, window: Window) -> np.ndarray:
        """Give [height, width, bands], as a masked array where some values may be no data."""

    def stored_points(self, points: np.ndarray) -> np.ndarray:
        """Give where points [..., 2] of x and y lie among the file's pixels, which may be stored turned."""
        return points

    def turned(self, orientation: int) -> "Raster":
        """Give the image as a viewer shows it, for a value of EXIF's and TIFF's orientation tag."""
        return TurnedRaster(self, orientation) if 2 <= orientation <= 8 else self

    def chunks(self) -> Iterator[Window]:
        """Yield windows of whole blocks that cover the image, each small enough to work on."""
        width, height = self.block
        width *= max(round((_CHUNK_VALUES / self.bands) ** 0.5 / width), 1)
        height *= max(_CHUNK_VALUES // (self.bands * width * height), 1)
        for top, left in product(range(0, self.height, height), range(0, self.width, width)):
            yield left, top, min(left + width, self.width), min(top + height, self.height)

    @cached_property
    def survey(self) -> Survey:
        """What one pass over all of the image shows."""
        step = max(int((self.width * self.height / _SAMPLES) ** 0.5), 1)
        sample = np.ma.zeros((-(-self.height // step), -(-self.width // step), self.bands), self.dtype)
        is_8_bit = np.ones(self.bands, bool)
        for left, top, right, bottom in self.chunks():
            pixels = self.read((left, top, right, bottom))
            rows = slice(-(-top // step), -(-bottom // step))
            columns = slice(-(-left // step), -(-right // step))
            sample[rows, columns] = pixels[-top % step :: step, -left % step :: step]
            if self.dtype != np.uint8:
                for band in np.flatnonzero(is_8_bit):
                    is_8_bit[band] = _is_8_bit(pixels[..., band])
        return Survey(sample, is_8_bit)


class ArrayRaster(Raster):
    def __init__(self, pixels: np.ndarray, name: Path | str = "The array") -> None:
        if pixels.ndim not in (2, 3) or not pixels.size or pixels.dtype.kind not in "buif":
            raise InputError(
                f"{name} should be real numbers, [height, width] or [height, width, bands], "
                f"and is {pixels.dtype} {list(pixels.shape)}."
            )
        self.pixels = np.atleast_3d(pixels * np.uint8(255) if pixels.dtype == bool else pixels)
        self.name = name
        self.dtype = self.pixels.dtype
        self.height, self.width, self.bands = self.pixels.shape
        self.block = self.width, 1
        require_at_most(MAX_PIXELS, self.width, self.height, name)

    def read(self, window: Window) -> np.ndarray:
        left, top, right, bottom = window
        return self.pixels[top:bottom, left:right]


class TurnedRaster(Raster):
    """Another raster, transposed and then mirrored as its orientation tag says."""

    def __init__(self, stored: Raster, orientation: int) -> None:
        self._stored = stored
        self._is_transposed = orientation >= 5
        self._mirrors = np.array([orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)])  # in x and in y
        self.name = stored.name
        self.dtype = stored.dtype
        self.width, self.height, self.bands = ImageHeader(stored.width, stored.height, stored.bands).turned(orientation)
        self.block = stored.block[::-1] if self._is_transposed else stored.block

    def stored_points(self, points: np.ndarray) -> np.ndarray:
        points = np.where(self._mirrors, np.array([self.width, self.height]) - points, points)
        return points[..., ::-1] if self._is_transposed else points

    def read(self, window: Window) -> np.ndarray:
        corners = np.sort(self.stored_points(np.reshape(window, (2, 2))), axis=0)
        pixels = self._stored.read(corners.ravel().tolist())
        if self._is_transposed:
            pixels = pixels.swapaxes(0, 1)
        across, down = np.where(self._mirrors, -1, 1)
        return pixels[::down, ::across].copy(order="C")
