"""From a sensor's pixels to the 8-bit bands that the network takes. A checkpoint stores these settings."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from ..errors import InputError
from .images import MAX_PIXELS, has_transparency, read_pixels

MID_GREY = 114  # zero in the network's input, and what crops are padded with
# An image that goes through the network whole takes memory in proportion to its pixels.
MAX_WHOLE_PIXELS = 50_000_000
_SAMPLES = 2**18  # enough pixels to find a band's percentiles


def stretched(band: np.ndarray, percentile: float, gain: float) -> np.ndarray:
    """A 16-bit or float band as uint8: linear around its median, and logarithmic toward the extremes.

    Small targets are an image's outliers, so clipping at a percentile would flatten them, and scaling from the minimum
    to the maximum would let one hot pixel hide them.
    """
    step = max(int((band.size / _SAMPLES) ** 0.5), 1)
    sample = band[::step, ::step].astype(np.float64)
    sample = sample[np.isfinite(sample)]
    if not sample.size:
        return np.full(band.shape, MID_GREY, np.uint8)
    low, median, high = np.percentile(sample, [percentile, 50, 100 - percentile])
    offsets = np.nan_to_num((band - median).astype(np.float32), nan=0, posinf=0, neginf=0)
    spread = (high - low) / 4
    if not spread:  # a flat background
        spread = np.median(np.abs(offsets[offsets != 0])) / 4 if offsets.any() else 1
    return (MID_GREY + gain * np.arcsinh(offsets / np.float32(spread))).round().clip(0, 255).astype(np.uint8)


@dataclass(frozen=True)
class Preprocessing:
    bands: int = 3
    scale: float = 1.0
    longest_side: int | None = None  # resize each image to this, in place of `scale`
    stretch_percentile: float = 1.0
    stretch_gain: float = 48.0

    def __str__(self) -> str:
        size = f"resized to {self.longest_side} px" if self.longest_side else f"at scale {self.scale:g}"
        return f"{self.bands} band{'s' * (self.bands > 1)}, {size}"

    def _eight_bit(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.dtype == np.uint8:
            return pixels
        settings = self.stretch_percentile, self.stretch_gain
        return np.dstack([stretched(pixels[..., band], *settings) for band in range(pixels.shape[2])])

    def conformed(self, pixels: np.ndarray, name: Path | str, bands: int | None = None) -> np.ndarray:
        """uint8 with the model's bands, or with `bands`. Grey and colour convert into each other."""
        bands = bands or self.bands
        if bands != 4 and has_transparency(pixels):
            pixels = pixels[..., :3]
        found = pixels.shape[2]
        if found != bands and {found, bands} != {1, 3}:
            raise InputError(f"{name} has {found} bands, and the model takes {bands}.")
        pixels = np.ascontiguousarray(self._eight_bit(pixels))
        if found != bands:
            pixels = np.atleast_3d(cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY if bands == 1 else cv2.COLOR_GRAY2RGB))
        return pixels

    def read(self, path: Path | str, partner: Path | str | None = None, max_pixels: int = MAX_PIXELS) -> np.ndarray:
        """With an infrared `partner`, `path` is the colour image, and the result has the bands of both."""
        if partner is None:
            return self.conformed(read_pixels(path, max_pixels), path)
        if self.bands != 4:
            raise InputError(f"{path} and {partner} are a pair with 4 bands, and the model takes {self.bands}.")
        colour, infrared = (self.conformed(read_pixels(x, max_pixels), x, n) for x, n in ((path, 3), (partner, 1)))
        if colour.shape[:2] != infrared.shape[:2]:
            raise InputError(f"{partner} is not the size of its partner {path}.")
        return np.dstack([colour, infrared])

    def picture(self, path: Path | str) -> np.ndarray:
        """A file as RGB to draw on, in colour even if the model sees it in grey."""
        return for_display(self._eight_bit(read_pixels(path)))

    def resized(self, image: np.ndarray) -> np.ndarray:
        height, width = image.shape[:2]
        scale = self.longest_side / max(height, width) if self.longest_side else self.scale
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        if size == (width, height):
            return image
        method = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        return np.dstack([cv2.resize(part, size, interpolation=method) for part in in_fours(image)])


def in_fours(image: np.ndarray) -> list[np.ndarray]:
    """OpenCV's geometry takes at most four bands at a time."""
    return [image[..., first : first + 4] for first in range(0, image.shape[2], 4)]


def for_display(image: np.ndarray) -> np.ndarray:
    """RGB from 8-bit pixels: the first three bands, or the first as grey."""
    return np.ascontiguousarray(image[..., :3] if image.shape[2] >= 3 else image[..., [0, 0, 0]])
