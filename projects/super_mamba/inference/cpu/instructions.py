"""What tracing produces and the kernels read."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

# Kinds of instruction.
CONVOLVE, DEPTHWISE, MAX_POOL, ELEMENTWISE, LAYER_NORM, RMS_NORM, CHANNEL_MEAN, CHANNEL_MAX = range(8)
PIXEL_MEAN, WEIGHTED_FEATURES, SCAN, SELECT, WINOGRAD = range(8, 13)
# Activations, and ways to combine a result with the operand OTHER.
NONE, RELU, SILU, GELU, SIGMOID = range(5)
ADD = 1
MULTIPLY = 2
# The operands' roles. INDICES are a convolution's chosen pixels or a scan's orders, and SPARE a scan's states.
OUT, INPUT, OTHER, WEIGHTS, BIAS, INDICES, SPARE = ROLES = range(7)

_SIZES = "kind activation combine rows columns channels in_rows in_columns in_channels"
_WINDOW = "window_rows window_columns stride top left dilation halvings"
_SCAN = "directions slots rank states"
# `factor` scales OTHER in a sum, and is a norm's epsilon and a selection's threshold.
SETTINGS = np.dtype(
    [*((name, np.int64) for name in f"{_SIZES} {_WINDOW} {_SCAN}".split()), ("factor", np.float32)], align=True
)


class Unsupported(Exception):
    """The network does something that has no instruction."""


@dataclass(eq=False)
class Buffer:
    """A stretch of working memory, in the network's precision, or in float32 if it is `wide`."""

    size: int
    wide: bool = False
    offset: int = 0


class Operand(NamedTuple):
    """Values in a buffer or a constant tensor. Strides count values: between pixels, rows and channels."""

    source: Any
    start: int = 0
    pitch: int = 0
    row_pitch: int = 0
    step: int = 1


@dataclass(eq=False)
class Instruction:
    settings: dict[str, Any]
    operands: dict[int, Operand] = field(default_factory=dict)
    whole: bool = False  # elementwise, over whole buffers of one layout
