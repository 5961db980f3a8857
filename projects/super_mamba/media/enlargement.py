"""Telling from a frame's edges that its camera has enlarged it, and by how much."""

import cv2
import numpy as np

FACTORS = 1.5, 2, 3, 4
LONGEST_FRAME = 4096  # anything longer is a mosaic, whose sharpness says nothing of its objects' size
# HIT-UAV's frames have from 0.79 to 1.06, and most have under 0.7 when enlarged 1.5 times or more, even as JPEG.
LEAST_SHARPNESS = 0.76


def sharpness(grey: np.ndarray) -> float:
    """Give the size of an image's second differences over that of its first. It falls as edges spread over more pixels.

    Fourth powers leave it to the strongest edges, and not to noise. A blank image counts as sharp.
    """
    steps = [np.diff(lines.astype(np.float32)) for lines in (grey[::8], grey[:, ::8].T)]
    first, second = (sum(float(np.square(np.square(x)).sum()) for x in each) for each in (steps, map(np.diff, steps)))
    return (second / first) ** 0.25 if first else 1.0


def may_be_enlarged(width: int, height: int, native_side: int) -> bool:
    return FACTORS[0] * native_side <= max(width, height) <= LONGEST_FRAME and min(width, height) >= 64


def enlargement(image: np.ndarray, native_side: int) -> float:
    """Give the least factor by which shrinking makes an image sharp, and leaves it at least `native_side` long."""
    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) if image.shape[2] == 3 else image[..., 0]
    chosen = 1.0
    shrunk = grey
    for factor in FACTORS:
        if max(grey.shape) < factor * native_side or sharpness(shrunk) >= LEAST_SHARPNESS:
            break
        chosen = factor
        shrunk = cv2.resize(grey, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
    return chosen
