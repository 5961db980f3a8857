"""From a sensor's pixels to the 8-bit bands that the network takes. A checkpoint stores these settings."""

import copy
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, cached_property
from pathlib import Path

import cv2
import numpy as np

from ..errors import InputError
from .eight_bit import EightBit, bands_convert
from .enlargement import enlargement, may_be_enlarged
from .georeference import pixel_size
from .opening import open_raster
from .rasters import MAX_PIXELS, ArrayRaster, Raster, Window, require_at_most
from .thermal import ThermalGrey

# A drawn picture shrinks to these, for memory and because JPEG has a longest side.
MAX_PICTURE_PIXELS = 32_000_000
MAX_PICTURE_SIDE = 65_000
MOST_ZOOM = 16
SAME_RESOLUTION = 1.1  # a ground resolution within this factor of the model's is not worth resampling
_SQUARE = 1024
_OPTIONAL = "shortest_side", "bgr", "native_side", "thermal", "gsd_range", "file_bands", "source_gsd"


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
    thermal: bool = False  # frames may be faint, in false colour or black-hot, and the model knows only white-hot grey
    gsd_range: Sequence[float] | None = None  # the training images' finest and coarsest pixel size, in metres
    file_bands: Sequence[int] | None = None  # which of a file's bands to take, counted from 1
    source_gsd: float | None = None  # the pixel size of a file that does not state its own

    def __post_init__(self) -> None:
        if self.thermal and self.bands != 1:
            raise InputError(f"thermal=True is for a model of one band, and this one has {self.bands}.")

    def to_dict(self) -> dict:
        """The settings as files store them. Those from `shortest_side` on are there only where they are set."""
        return {key: value for key, value in asdict(self).items() if value or key not in _OPTIONAL}

    def __str__(self) -> str:
        size = f"resized to {self.longest_side} px" if self.longest_side else f"at scale {self.scale:g}"
        ground = f", from pixels of {_metres(*self.gsd_range)}" if self.gsd_range else ""
        return f"{self.bands} band{'s' * (self.bands > 1)}, {size}{ground}{', thermal' * self.thermal}"

    def takes(self, bands: int) -> bool:
        """Whether an image of this many bands suits the model."""
        return bands_convert(bands, self.bands)

    def with_bands(self, bands: int) -> "Preprocessing":
        """Give the settings for the same weights, once they have been fitted to another number of bands."""
        return replace(self, bands=bands, thermal=self.thermal and bands == 1)

    def colours_reversed_if(self, is_reversed: bool) -> "Preprocessing":
        """Give the settings for the other side of a step that may reverse the order of three bands."""
        return replace(self, bgr=self.bgr != is_reversed and self.bands == 3)

    def pages_as_bands(self, bands: int) -> int | None:
        """Give the number of a TIFF's unexplained pages that are `bands` of one image, or None for any number."""
        return None if self.file_bands else bands

    def zoomed(self, factor: float) -> "Preprocessing":
        """Multiply the scale. Whoever states that knows better than a guess at an enlargement, so none is made."""
        if not self.longest_side:
            return replace(self, scale=self.scale * factor, native_side=None)
        sides = [side and max(round(side * factor), 1) for side in (self.longest_side, self.shortest_side)]
        return replace(self, longest_side=sides[0], shortest_side=sides[1])

    def at_ground_resolution(self, gsd: float, name: Path | str) -> "Preprocessing":
        """Give the settings that bring pixels of `gsd` metres to the nearest size that the model has learned from."""
        finest, coarsest = self.gsd_range or (gsd, gsd)
        factor = gsd / min(max(gsd, finest), coarsest)
        if not 1 / 100 <= factor <= MOST_ZOOM:
            raise InputError(
                f"{name} has pixels of {_metres(gsd)}, and the model's are {_metres(finest, coarsest)}. "
                "That is too far to resample."
            )
        if 1 / SAME_RESOLUTION <= factor <= SAME_RESOLUTION:
            return self.zoomed(1)
        _say_once(f"Images with pixels of {gsd:.2g} m are resampled to the model's {gsd / factor:.2g} m.")
        if self.longest_side and self.trained_side:  # a scene's own size says nothing of its resolution
            return replace(self, scale=factor * self.longest_side / self.trained_side, longest_side=None)
        return self.zoomed(factor)

    def open(self, path: Path | str, partner: Path | str | None = None) -> "View":
        if partner:
            return View(self, open_raster(path, self.pages_as_bands(3)), open_raster(partner, 1))
        return View(self, open_raster(path, self.pages_as_bands(self.bands)))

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


def _metres(*sizes: float) -> str:
    return " to ".join(dict.fromkeys(f"{size:.3g}" for size in sizes)) + " m"


@cache
def _say_once(notice: str) -> None:
    logging.getLogger("super_mamba").info(notice)


class View:
    """An image, or a colour image and its infrared partner, as a model takes it. Windows are in the source's pixels."""

    def __init__(self, preprocessing: Preprocessing, raster: Raster, infrared: Raster | None = None) -> None:
        self.preprocessing = preprocessing
        self.raster = raster
        self.width = raster.width
        self.height = raster.height
        stretch = preprocessing.stretch_percentile, preprocessing.stretch_gain
        if infrared is None:
            self._parts = [EightBit(raster, preprocessing.bands, stretch, preprocessing.file_bands)]
            return
        if preprocessing.bands != 4:
            raise InputError(
                f"{raster.name} and {infrared.name} are a pair with 4 bands, and the model takes {preprocessing.bands}."
            )
        if (infrared.width, infrared.height) != (raster.width, raster.height):
            raise InputError(f"{infrared.name} is not the size of its partner {raster.name}.")
        colour = EightBit(raster, 3, stretch, preprocessing.file_bands)
        self._parts = [colour, EightBit(infrared, 1, stretch, None)]

    @cached_property
    def _thermal_grey(self) -> ThermalGrey:
        return ThermalGrey(self._parts[0])

    def read(self, window: Window) -> tuple[np.ndarray, bool]:
        """uint8 with the model's bands, not resized, and whether the window holds any data."""
        windows, have_data = zip(*(part.read(window) for part in self._parts), strict=True)
        if self.preprocessing.thermal:
            return self._thermal_grey(windows[0]), have_data[0]
        bands = [part.in_model_bands(pixels) for part, pixels in zip(self._parts, windows, strict=True)]
        return bands[0] if len(bands) == 1 else np.dstack(bands), any(have_data)

    def tile(self, window: Window) -> tuple[np.ndarray, bool]:
        """As `read`, at the model's scale."""
        width, height = window[2] - window[0], window[3] - window[1]
        scale = self.preprocessing.scale_for(width, height)
        if scale >= 1 or width * height <= MAX_PICTURE_PIXELS:
            pixels, has_data = self.read(window)
            return self.preprocessing.resized(pixels), has_data
        have_data = []

        def read(square: Window) -> np.ndarray:
            pixels, has_data = self.read(square)
            have_data.append(has_data)
            return pixels

        return self._assembled(read, self.preprocessing.bands, scale, window), any(have_data)

    def _assembled(
        self, read: Callable[[Window], np.ndarray], bands: int, scale: float, window: Window | None = None
    ) -> np.ndarray:
        """The image or a window at `scale`, made a square at a time, so that it is never in memory at full size."""
        origin, end = np.reshape(window or (0, 0, self.width, self.height), (2, 2))
        width, height = scaled_size(int(end[0] - origin[0]), int(end[1] - origin[1]), scale)
        image = np.empty((height, width, bands), np.uint8)
        across = max(int(_SQUARE * scale), 1)
        for top in range(0, height, across):
            for left in range(0, width, across):
                square = image[top : top + across, left : left + across]
                corners = np.array([[left, top], [left + square.shape[1], top + square.shape[0]]])
                source = origin + (corners * ((end - origin) / (width, height))).round().astype(int)
                square[:] = resize(read(source.ravel().tolist()), (square.shape[1], square.shape[0]))
        return image

    def whole(self, scale: float = 1) -> np.ndarray:
        """All of the image with the model's bands, at `scale`."""
        require_at_most(MAX_PIXELS, *scaled_size(self.width, self.height, scale), self.raster.name)
        return self._assembled(lambda window: self.read(window)[0], self.preprocessing.bands, scale)

    def at_model_scale(self) -> "View":
        """Give the view with the scale that suits this image's ground resolution, or else its own detail."""
        view = copy.copy(self)
        settings = self.preprocessing
        name = self.raster.name
        stated = pixel_size(name, self.width, self.height) if settings.gsd_range and isinstance(name, Path) else None
        if stated and settings.source_gsd:
            _say_once("Images that state their own pixel size keep it, whatever --gsd says.")
        if gsd := stated or settings.source_gsd:
            view.preprocessing = settings.at_ground_resolution(gsd, name)
        else:
            whole = 0, 0, self.width, self.height
            view.preprocessing = settings.for_image(self.width, self.height, lambda: self._parts[0].read(whole)[0])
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
