"""From a head's outputs to boxes, on tensors or on NumPy's arrays.

Training, PyTorch's inference, the exported graph and the fused kernels all decode through this.
"""

import sys
from typing import Any

import numpy as np

Array = Any  # a tensor, or NumPy's array


def _library(x: Array) -> Any:
    return np if isinstance(x, np.ndarray) else sys.modules["torch"]


def expected_distances(logits: Array) -> Array:
    """Give the mean bin of each distribution [..., bins]. A matrix product here would be rounded by autocast."""
    if not isinstance(logits, np.ndarray):
        return (logits.softmax(-1) * _library(logits).arange(logits.shape[-1], device=logits.device)).sum(-1)
    terms = np.exp(logits - logits.max(-1, keepdims=True))
    return (terms * np.arange(logits.shape[-1], dtype=terms.dtype)).sum(-1) / terms.sum(-1)


def decode_rectangles(bounds: Array, codes: Array) -> Array:
    """Give the rectangles [..., 5] that fill upright `bounds` as `codes` say. Angles are from -pi/4 to pi/4."""
    xp = _library(bounds)
    left, top, right, bottom = (bounds[..., index] for index in range(4))
    long_x, long_y, side_x, side_y = (codes[..., index] for index in range(4))
    # The first vector's square points where the second does, and outweighs it for a thin object.
    angle = xp.atan2(side_y + 2 * long_x * long_y, side_x + long_x * long_x - long_y * long_y) / 4
    elongation = long_x * xp.cos(2 * angle) + long_y * xp.sin(2 * angle)
    # With a gradient through this, the size would pull on the angle, and could hold a square at its mirror image.
    fixed = angle if xp is np else angle.detach()
    half_perimeter = (right - left + bottom - top) / (xp.cos(fixed) + abs(xp.sin(fixed)))
    excess = xp.tanh(elongation / 2)
    width = half_perimeter * (1 + excess) / 2
    height = half_perimeter * (1 - excess) / 2
    return xp.stack([(left + right) / 2, (top + bottom) / 2, width, height, angle], -1)


def decode_boxes(sides: Array, points: Array, strides: Array, bins: int) -> Array:
    """Turn the box tower's output at `points` [..., 2] with `strides` [..., 1] into corners.

    Each of the four sides has `bins` logits. If each is followed by a code for the shape, the boxes are rectangles.
    """
    by_side = sides.reshape(*sides.shape[:-1], 4, sides.shape[-1] // 4)
    is_oriented = by_side.shape[-1] > bins
    distances = expected_distances(by_side[..., :bins] if is_oriented else by_side) * strides
    bounds = _library(sides).concatenate([points - distances[..., :2], points + distances[..., 2:]], -1)
    return decode_rectangles(bounds, by_side[..., bins]) if is_oriented else bounds
