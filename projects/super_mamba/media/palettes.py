"""False colour: recognising the palette that a thermal frame is shown in, and reading its levels back."""

from functools import cache

import cv2
import numpy as np

# OpenCV's nearest to the palettes of thermal cameras, such as ironbow, rainbow, lava and arctic.
PALETTES = (
    cv2.COLORMAP_INFERNO,
    cv2.COLORMAP_PLASMA,
    cv2.COLORMAP_MAGMA,
    cv2.COLORMAP_HOT,
    cv2.COLORMAP_JET,
    cv2.COLORMAP_TURBO,
    cv2.COLORMAP_RAINBOW,
    cv2.COLORMAP_VIRIDIS,
    cv2.COLORMAP_OCEAN,
    cv2.COLORMAP_PARULA,
)
SAMPLES = 512
# The mean gap between a pixel's highest and lowest band. False colour has 80 or more, and aerial photos about 20.
LEAST_CHROMA = 60
MOST_ERROR = 9  # the mean distance of a frame's colours from its palette; a rough JPEG's is under 8
# JPEG and video keep colour at half the resolution, so in a small object only the brightness can be trusted.
_YCRCB_WEIGHTS = np.array([1, 0.5, 0.5], np.float32)
_DROPPED_BITS = 2  # of each band, for the table from colours to levels


@cache
def palette_colours(palette: int) -> np.ndarray:
    """Give one of OpenCV's palettes as RGB [256, 3]."""
    return cv2.applyColorMap(np.arange(256, dtype=np.uint8)[:, None], palette)[:, 0, ::-1].copy()


def _nearest(colours: np.ndarray, palette: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the level of the palette that is nearest to each RGB colour [count, 3], and its distance."""
    points, curve = (
        cv2.cvtColor(x[None].astype(np.float32), cv2.COLOR_RGB2YCrCb)[0] * _YCRCB_WEIGHTS
        for x in (colours, palette_colours(palette))
    )
    distances, levels = cv2.batchDistance(points, curve, cv2.CV_32F, normType=cv2.NORM_L2, K=1)
    return levels[:, 0], distances[:, 0]


def find_palette(image: np.ndarray) -> int | None:
    """Give the palette that an RGB image is shown in, or None for grey, a photograph or an unknown palette."""
    pixels = np.random.default_rng(0).integers(image.shape[:2], size=(SAMPLES, 2))
    colours = image[pixels[:, 0], pixels[:, 1]]
    if np.ptp(colours, axis=1).mean() < LEAST_CHROMA:
        return None
    errors = {palette: _nearest(colours, palette)[1].mean() for palette in PALETTES}
    best = min(errors, key=errors.__getitem__)
    return best if errors[best] <= MOST_ERROR else None


@cache
def _level_table(palette: int) -> np.ndarray:
    step = 1 << _DROPPED_BITS
    cells = np.indices([256 // step] * 3, np.uint8)
    colours = cells.reshape(3, -1).T.copy() * step + step // 2
    return _nearest(colours, palette)[0].astype(np.uint8)


def to_levels(image: np.ndarray, palette: int) -> np.ndarray:
    """Turn an RGB image in this palette into the grey [height, width, 1] that it shows."""
    red, green, blue = cv2.split(image >> _DROPPED_BITS)
    bits = 8 - _DROPPED_BITS
    return _level_table(palette).take((red.astype(np.int32) << bits | green) << bits | blue)[..., None]
