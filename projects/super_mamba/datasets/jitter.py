"""Pipeline steps that change an image's values and leave its boxes. Images are [height, width, bands] of uint8."""

from functools import cache

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS

from ..media.palettes import PALETTES, palette_colours
from ..media.stretch import MID_GREY

_LEVELS = np.arange(256)


def _as_bytes(image: np.ndarray) -> np.ndarray:
    """Some of MMDetection's steps give floats."""
    return image if image.dtype == np.uint8 else image.round().clip(0, 255).astype(np.uint8)


@TRANSFORMS.register_module()
class GainOffsetJitter(BaseTransform):
    """Change contrast by up to the share `gain` and brightness by up to `offset`, as a sensor's auto-exposure does."""

    def __init__(self, gain: float = 0.3, offset: float = 30) -> None:
        self.gain = gain
        self.offset = offset

    def transform(self, results: dict) -> dict:
        gain, offset = np.random.uniform(-1, 1, 2) * (self.gain, self.offset)
        table = ((np.arange(256) - MID_GREY) * (1 + gain) + MID_GREY + offset).round().clip(0, 255).astype(np.uint8)
        return results | dict(img=np.atleast_3d(cv2.LUT(_as_bytes(results["img"]), table)))


@TRANSFORMS.register_module()
class ColourJitter(BaseTransform):
    """Turn the hue by up to the share `hue` of a circle, and change saturation by up to the share `saturation`.

    It touches a three-band image, and the colour half of a pair. Infrared and multi-band images pass unchanged.
    """

    def __init__(self, hue: float = 0.015, saturation: float = 0.5) -> None:
        self.hue = hue
        self.saturation = saturation

    def transform(self, results: dict) -> dict:
        image = np.atleast_3d(results["img"])
        if image.shape[2] != 3 and not results.get("partner"):
            return results
        turn, gain = np.random.uniform(-1, 1, 2) * (256 * self.hue, self.saturation)
        levels = np.arange(256)
        table = np.dstack([(levels + round(turn)) % 256, (levels * (1 + gain)).clip(0, 255), levels]).astype(np.uint8)
        changed = cv2.LUT(cv2.cvtColor(_as_bytes(image[..., :3]), cv2.COLOR_RGB2HSV_FULL), table)
        return results | dict(img=np.dstack([cv2.cvtColor(changed, cv2.COLOR_HSV2RGB_FULL), image[..., 3:]]))


@cache
def _palette(number: int, bands: int) -> np.ndarray:
    """Give a palette as [256, bands]: in RGB, or as the grey that a model of one band is given for it."""
    colours = palette_colours(number)
    return colours if bands == 3 else cv2.cvtColor(colours[:, None], cv2.COLOR_RGB2GRAY)


@TRANSFORMS.register_module()
class ThermalJitter(BaseTransform):
    """Show a thermal image as other cameras and settings would. The first four arguments are shares of the samples.

    Args:
        black_hot: Inverted.
        palette: In false colour. It needs an image of one or three bands.
        stretch: Stretched as a 16-bit frame is.
        faint: At a contrast of between `least_contrast` and the image's own, and so with fewer grey levels.
    """

    def __init__(
        self,
        black_hot: float = 0.4,
        palette: float = 0.12,
        stretch: float = 0.15,
        faint: float = 0.15,
        least_contrast: float = 0.15,
    ) -> None:
        self.shares = np.array([black_hot, palette, stretch, faint])
        self.least_contrast = least_contrast

    def transform(self, results: dict) -> dict:
        image = np.atleast_3d(_as_bytes(results["img"]))
        is_black_hot, has_palette, is_stretched, is_faint = np.random.random(4) < self.shares
        table = 255 * (_LEVELS / 255) ** np.exp(np.random.uniform(-0.3, 0.3))
        if is_stretched:
            low, median, high = np.percentile(image[::4, ::4], [1, 50, 99])
            table = MID_GREY + np.random.uniform(36, 60) * np.arcsinh(4 * (_LEVELS - median) / max(high - low, 16))
        elif is_faint:
            contrast = self.least_contrast ** np.random.random()
            table = table * contrast + np.random.uniform(0, 255 * (1 - contrast))
        table = table.round().clip(0, 255).astype(np.uint8)
        if has_palette and image.shape[2] in (1, 3):
            colours = _palette(np.random.choice(PALETTES), image.shape[2])
            return results | dict(img=np.atleast_3d(cv2.LUT(image, colours[table][:, None])))
        return results | dict(img=np.atleast_3d(cv2.LUT(image, 255 - table if is_black_hot else table)))
