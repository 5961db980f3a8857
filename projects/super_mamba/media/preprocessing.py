"""From a sensor's pixels to the 8-bit bands that the network takes. A checkpoint stores these settings."""

import copy
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from ..errors import InputError
from .enlargement import enlargement, may_be_enlarged
from .opening import open_raster
from .rasters import MAX_PIXELS, ArrayRaster, Raster, Window, require_at_most
from .stretch import MID_GREY, Stretch

# A drawn picture shrinks to these, for memory and because JPEG has a longest side.
MAX_PICTURE_PIXELS = 32_000_000
MAX_PICTURE_SIDE = 65_000
_SQUARE = 1024


@dataclass(frozen=True)
class Preprocessing:
    bands: int = 3
    scale: float = 1.0
    longest_side: int | None = None  # resize each image to this, in place of `scale`
    stretch_percentile: float = 1.0
    stretch_gain: float = 48.0
    trained_side: int | None = None  # with `longest_side`: that of the largest training image, before resizing
    shortest_side: int | None = None  # with `longest_side`: the most that the other side may have
    bgr: bool = False  # the network takes colour in the reverse order, as after MMDetection's own loading
    native_side: int | None = None  # the sensor's longer side: a longer frame with no finer detail is shrunk toward it

    def to_dict(self) -> dict:
        """The settings as files store them. The last three are there only where they are set."""
        optional = "shortest_side", "bgr", "native_side"
        return {key: value for key, value in asdict(self).items() if value or key not in optional}

    def __str__(self) -> str:
        size = f"resized to {self.longest_side} px" if self.longest_side else f"at scale {self.scale:g}"
        return f"{self.bands} band{'s' * (self.bands > 1)}, {size}"

    def open(self, path: Path | str, partner: Path | str | None = None) -> "View":
        if partner:
            return View(self, open_raster(path, 3), open_raster(partner, 1))
        return View(self, open_raster(path, self.bands))

    def read(self, path: Path | str, partner: Path | str | None = None) -> np.ndarray:
        """With an infrared `partner`, `path` is the colour image, and the result has the bands of both."""
        return self.open(path, partner).whole()

    def conformed(self, pixels: np.ndarray, name: Path | str) -> np.ndarray:
        """uint8 with the model's bands."""
        return View(self, ArrayRaster(pixels, name)).whole()

    def scale_for(self, width: int, height: int) -> float:
        if not self.longest_side:
            return self.scale
        return min(self.longest_side / max(height, width), (self.shortest_side or math.inf) / min(height, width))

    def for_image(self, width: int, height: int, read: Callable[[], np.ndarray]) -> "Preprocessing":
        """Give the settings whose scale undoes any enlargement of one image. `read` is called only if that may be."""
        if not self.native_side or self.longest_side or not may_be_enlarged(width, height, self.native_side):
            return self
        return replace(self, scale=self.scale / enlargement(read(), self.native_side))

    def resized(self, image: np.ndarray) -> np.ndarray:
        height, width = image.shape[:2]
        return resize(image, scaled_size(width, height, self.scale_for(width, height)))


def has_transparency(raster: Raster) -> bool:
    """Whether a raster's last band is a mask. Files cannot say, since tools flag near infrared as alpha too."""
    last = np.nan_to_num(np.ma.getdata(raster.survey.sample)[..., -1])
    highest = np.iinfo(last.dtype).max if last.dtype.kind in "iu" else 1
    opaque = last.max().item()
    is_usual = opaque in (0, 255, 65535, highest)  # GDAL writes 255 in floats and in wide integers too
    return is_usual and bool(np.count_nonzero(last == opaque) >= 0.9 * np.count_nonzero(last))


class _EightBit:
    """A raster with no transparency band, and with one stretch for all its windows. It must fit `bands`."""

    def __init__(self, raster: Raster, bands: int, settings: Preprocessing) -> None:
        self.raster = raster
        self.bands = bands
        may_have_alpha = raster.bands in (2, 4) or (raster.bands == bands + 1 and bands > 3)
        transparent = may_have_alpha and raster.bands != bands and has_transparency(raster)
        self.found = raster.bands - transparent
        if self.found != bands and {self.found, bands} != {1, 3}:
            raise InputError(f"{raster.name} has {self.found} bands, and the model takes {bands}.")
        # Some programs leave an alpha band that they do not use at zero.
        self.has_holes = transparent and bool(np.ma.getdata(raster.survey.sample)[..., -1].any())
        self.stretches = []
        if raster.dtype != np.uint8 and not raster.survey.is_8_bit[: self.found].all():
            sample = self._data(raster.survey.sample)
            shape = settings.stretch_percentile, settings.stretch_gain
            self.stretches = [Stretch(sample[..., band], *shape) for band in range(self.found)]

    def _data(self, pixels: np.ndarray) -> np.ndarray:
        data = pixels[..., : self.found]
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


class View:
    """An image, or a colour image and its infrared partner, as a model takes it. Windows are in the source's pixels."""

    def __init__(self, preprocessing: Preprocessing, raster: Raster, infrared: Raster | None = None) -> None:
        self.preprocessing = preprocessing
        self.raster = raster
        self.width = raster.width
        self.height = raster.height
        if infrared is None:
            self._parts = [_EightBit(raster, preprocessing.bands, preprocessing)]
            return
        if preprocessing.bands != 4:
            raise InputError(
                f"{raster.name} and {infrared.name} are a pair with 4 bands, and the model takes {preprocessing.bands}."
            )
        if (infrared.width, infrared.height) != (raster.width, raster.height):
            raise InputError(f"{infrared.name} is not the size of its partner {raster.name}.")
        self._parts = [_EightBit(raster, 3, preprocessing), _EightBit(infrared, 1, preprocessing)]

    def read(self, window: Window) -> tuple[np.ndarray, bool]:
        """uint8 with the model's bands, not resized, and whether the window holds any data."""
        windows, have_data = zip(*(part.read(window) for part in self._parts), strict=True)
        bands = [part.in_model_bands(pixels) for part, pixels in zip(self._parts, windows, strict=True)]
        return bands[0] if len(bands) == 1 else np.dstack(bands), any(have_data)

    def _assembled(self, read: Callable[[Window], np.ndarray], bands: int, scale: float) -> np.ndarray:
        """The image at `scale`, made a square at a time, so that all of a large one is never in memory at full size."""
        width, height = scaled_size(self.width, self.height, scale)
        image = np.empty((height, width, bands), np.uint8)
        across = max(int(_SQUARE * scale), 1)
        for top in range(0, height, across):
            for left in range(0, width, across):
                square = image[top : top + across, left : left + across]
                corners = np.array([left, top, left + square.shape[1], top + square.shape[0]])
                window = (corners * np.tile([self.width / width, self.height / height], 2)).round().astype(int)
                square[:] = resize(read(window.tolist()), (square.shape[1], square.shape[0]))
        return image

    def whole(self, scale: float = 1) -> np.ndarray:
        """All of the image with the model's bands, at `scale`."""
        require_at_most(MAX_PIXELS, *scaled_size(self.width, self.height, scale), self.raster.name)
        return self._assembled(lambda window: self.read(window)[0], self.preprocessing.bands, scale)

    def without_enlargement(self) -> "View":
        """Give the view with settings that suit this image's own detail."""
        view = copy.copy(self)
        whole = 0, 0, self.width, self.height
        view.preprocessing = self.preprocessing.for_image(
            self.width, self.height, lambda: self._parts[0].read(whole)[0]
        )
        return view

    def thumbnail(self, scale: float) -> np.ndarray:
        """The image with its own bands, at a small `scale`."""
        return self._assembled(lambda window: self._parts[0].read(window)[0], self._parts[0].found, scale)

    def picture_of(self, window: Window) -> np.ndarray:
        return for_display(self._parts[0].read(window)[0])

    def picture(self) -> np.ndarray:
        """RGB to draw on, in colour even if the model sees grey. That of a very large image is smaller than it."""
        by_area = (MAX_PICTURE_PIXELS / (self.width * self.height)) ** 0.5
        scale = min(by_area, MAX_PICTURE_SIDE / max(self.width, self.height), 1)
        return self._assembled(self.picture_of, 3, scale)


def scaled_size(width: int, height: int, scale: float) -> tuple[int, int]:
    return max(round(width * scale), 1), max(round(height * scale), 1)


def resize(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """To `size`, a width and a height."""
    if size == image.shape[1::-1]:
        return image
    method = cv2.INTER_AREA if size[0] * size[1] < image.shape[0] * image.shape[1] else cv2.INTER_LINEAR
    return np.dstack([cv2.resize(part, size, interpolation=method) for part in in_fours(image)])


def in_fours(image: np.ndarray) -> list[np.ndarray]:
    """OpenCV's geometry takes at most four bands at a time."""
    return [image[..., first : first + 4] for first in range(0, image.shape[2], 4)]


def for_display(image: np.ndarray) -> np.ndarray:
    """RGB from 8-bit pixels: the first three bands, or the first as grey."""
    return (
        np.ascontiguousarray(image[..., :3]) if image.shape[2] >= 3 else cv2.cvtColor(image[..., 0], cv2.COLOR_GRAY2RGB)
    )
