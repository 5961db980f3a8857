"""One kernel for each kind of instruction, compiled when a network first needs it.

Each does share `part` of `parts` of the work, on channels-last maps. `kind` is the type that maps are stored in unless
they are wide: float32, or uint16 for bfloat16.
"""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import prange, types
from numba.extending import intrinsic
from numpy import ndarray

from ....jit import cached_cfunc
from ....ops.cpu.launch import kernel, sources_stamp
from .. import instructions as codes
from .convolution import convolve
from .elementwise import elementwise
from .layers import scan, weighted_features
from .operands import SCRATCH_BYTES, array_at
from .reductions import over_channels, pixel_mean, select
from .windows import slide
from .winograd import convolve_3x3

_ROUTINES = {
    codes.CONVOLVE: convolve,
    codes.WINOGRAD: convolve_3x3,
    **dict.fromkeys([codes.DEPTHWISE, codes.MAX_POOL], slide),
    codes.ELEMENTWISE: elementwise,
    **dict.fromkeys([codes.LAYER_NORM, codes.RMS_NORM, codes.CHANNEL_MEAN, codes.CHANNEL_MAX], over_channels),
    codes.PIXEL_MEAN: pixel_mean,
    codes.WEIGHTED_FEATURES: weighted_features,
    codes.SCAN: scan,
    codes.SELECT: select,
}
_OPERANDS_SHAPE = len(codes.ROLES), 5
_SETTINGS_BYTES = codes.SETTINGS.itemsize


@cache
def _compiled(routine: Callable, kind: Any) -> Any:
    def entry(settings: Any, operands: int, part: int, parts: int, scratch: int) -> None:
        routine(numba.carray(settings, 1)[0], array_at(operands, _OPERANDS_SHAPE, np.int64), part, parts, scratch, kind)

    entry.__qualname__ = f"{routine.__name__}_{kind.__name__}{sources_stamp(Path(__file__).parents[1])}"
    return cached_cfunc(types.void(types.CPointer(numba.from_dtype(codes.SETTINGS)), *[types.int64] * 4), entry)


def addresses(settings: ndarray, kind: Any) -> ndarray:
    """Give the address of each instruction's kernel."""
    return np.array([_compiled(_ROUTINES[code], kind).address for code in settings["kind"].tolist()], np.int64)


@intrinsic
def _call(_: Any, address: Any, settings: Any, operands: Any, part: Any, parts: Any, scratch: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        function_type = ir.FunctionType(ir.VoidType(), [x.type for x in args[1:]])
        builder.call(builder.inttoptr(args[0], function_type.as_pointer()), args[1:])

    return types.void(*[types.int64] * 6), lower


@kernel("void(int64[::1], int64, int64, int64, int64, int64)")
def _run(kernels: ndarray, settings: int, operands: int, images: int, parts: int, scratch: int) -> None:
    count = len(kernels)
    together = 1 if parts > 1 else count
    for first in range(0, count, together):
        for task in prange(images * parts):
            thread = np.int64(task)
            for index in range(first, first + together):
                own = operands + (thread // parts * count + index) * _OPERANDS_SHAPE[0] * _OPERANDS_SHAPE[1] * 8
                op = settings + index * _SETTINGS_BYTES
                _call(kernels[index], op, own, thread % parts, parts, scratch + thread * SCRATCH_BYTES)


def run(kernels: ndarray, settings: ndarray, operands: ndarray, parts: int, scratch: ndarray) -> None:
    """`operands` has a copy for each image. Each image has `parts` threads, which meet after every instruction."""
    _run(kernels, settings.ctypes.data, operands.ctypes.data, len(operands), parts, scratch.ctypes.data)
