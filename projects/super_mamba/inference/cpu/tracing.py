"""Turns the operators that a network calls into instructions, without computing any of them.

Maps are empty tensors, so PyTorch itself works out every view. Operators that touch no map run as usual, which makes
constants of whatever a layer derives from its weights.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ...ops.cpu.scan import CHUNK
from ...ops.cpu.simd import LANES
from ...ops.cpu.winograd import WEIGHT_TRANSFORM
from ...ops.numba_scan import walking_orders
from ...ops.problem import FORWARD, Scan
from ...ops.receptive_field import feature_width
from . import instructions as codes
from .instructions import BIAS, INDICES, INPUT, OTHER, OUT, SPARE, WEIGHTS, Buffer, Operand, Unsupported
from .kernels import winograd
from .kernels.operands import ZEROS_BYTES
from .kernels.product import BLOCK
from .recording import Recorder, require

# These keep a kernel's working values inside its scratch memory.
MOST_TAPS = 256
MOST_CONTROLS = 512
MOST_STEM_CHANNELS = 256
FEWEST_WINOGRAD_PIXELS = 64  # its weights are four times as many, and on a tiny map reading them takes longer


def _pair(value: int | Sequence[int]) -> Sequence[int]:
    return (value, value) if isinstance(value, int) else (value[0], value[-1])


def _pixels_first(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1)


def _packed(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """[out, in, rows, columns] in the order that the product reads: block, tap, word of inputs, output, the word."""
    in_a_word = 4 // dtype.itemsize
    padded = F.pad(weight.flatten(2), (0, 0, 0, weight.shape[1] % in_a_word, 0, -len(weight) % BLOCK))
    return padded.unflatten(1, (-1, in_a_word)).unflatten(0, (-1, BLOCK)).permute(0, 4, 2, 1, 3).to(dtype).contiguous()


class Tracer(Recorder, TorchDispatchMode):
    """Use it as a context, under `torch.inference_mode`. `packed_weights` is a cache that outlives it.

    Maps and weights are stored as `dtype`, which is float32 or bfloat16.
    """

    def __init__(self, packed_weights: dict, dtype: torch.dtype) -> None:
        TorchDispatchMode.__init__(self)
        Recorder.__init__(self, is_wide=dtype == torch.float32)
        self._dtype = dtype
        self.chosen_pixels: Operand | None = None  # while set, convolutions make only these
        self._packed_weights = packed_weights

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name = func.overloadpacket.__name__
        if not any(isinstance(x, Tensor) and self._is_map(x) for x in tree_leaves((args, kwargs))):
            return func(*args, **kwargs)
        if lower := getattr(self, f"_lower_{name}", None):
            try:
                return lower(*args, **kwargs)
            except TypeError as error:  # a form of the operator with other arguments
                raise Unsupported(name) from error
        with self:
            decomposed = func.decompose(*args, **kwargs)
        if decomposed is not NotImplemented:
            return decomposed
        if not func.is_view and name != "_unsafe_view":
            raise Unsupported(name)
        return func(*args, **kwargs)

    def _activate(self, x: Tensor, *, activation: int, approximate: str = "none") -> Tensor:
        return self._elementwise(self._new_like(x), x, activation=activation)

    def _combine(self, a: Any, b: Any, *, combine: int, alpha: float = 1) -> Tensor:
        shape = torch.broadcast_shapes(*(getattr(x, "shape", ()) for x in (a, b)))
        full = [x for x in (a, b) if isinstance(x, Tensor) and x.shape == shape and self._is_map(x)]
        require(full)
        return self._elementwise(self._new_like(full[0]), a, b, combine=combine, factor=alpha)

    def __getattr__(self, name: str) -> Callable:
        activations = dict(relu=codes.RELU, silu=codes.SILU, gelu=codes.GELU, sigmoid=codes.SIGMOID)
        operator = name.removeprefix("_lower_")
        if operator in activations:
            return partial(self._activate, activation=activations[operator])
        if operator in ("add", "mul"):
            return partial(self._combine, combine=codes.ADD if operator == "add" else codes.MULTIPLY)
        raise AttributeError(name)

    def _lower_clone(self, x: Tensor, memory_format: torch.memory_format = torch.preserve_format) -> Tensor:
        return self._copy(x, memory_format)

    def _lower_cat(self, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
        shape = list(tensors[0].shape)
        sizes = [x.shape[dim] for x in tensors]
        shape[dim] = sum(sizes)
        layout = torch.channels_last if len(shape) == 4 and dim == 1 else torch.contiguous_format
        out = self._new_like(torch.empty(shape, memory_format=layout))
        for part, x in zip(out.split(sizes, dim), tensors, strict=True):
            self._elementwise(part, x)
        return out

    def _lower_stack(self, tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
        return self._lower_cat([x.unsqueeze(dim) for x in tensors], dim)

    def _lower_constant_pad_nd(self, x: Tensor, pad: Sequence[int], value: float = 0) -> Tensor:
        if x.ndim == 4 and x.stride(1) == 1 < x.stride(3) and len(pad) == 4:  # stay channels-last
            return self._lower_constant_pad_nd(_pixels_first(x), [0, 0, *pad], value).permute(0, 3, 1, 2)
        shape = list(x.shape)
        margins = list(enumerate(zip(pad[::2], pad[1::2], strict=True), 1))
        for axis, (before, after) in margins:
            shape[-axis] += before + after
        out = inner = self.new_map(*shape)
        for axis, (before, after) in reversed(margins):
            first, inner, last = inner.split([before, x.shape[-axis], after], -axis)
            for margin in (first, last):
                if margin.numel():
                    self._elementwise(margin, value)
        self._elementwise(inner, x)
        return out

    def _window(
        self,
        kind: int,
        x: Tensor,
        channels: int,
        operands: dict,
        window: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        halvings: int = 0,
    ) -> Tensor:
        """`x` and the result are [1, channels, rows, columns]."""
        window, stride, padding, dilation = map(_pair, (window, stride, padding, dilation))
        require(
            len(x) == 1 and stride[0] == stride[1] and dilation[0] == dilation[1] and math.prod(window) <= MOST_TAPS
        )
        rows, columns = (
            ((size + 2 * margin - dilation[0] * (taps - 1) - 1) // stride[0] + 1) << halvings
            for size, margin, taps in zip(x.shape[2:], padding, window, strict=True)
        )
        operands[INPUT] = self._narrow_matrix(_pixels_first(x))
        out = self.new_map(1, rows, columns, channels)
        if kind == codes.CONVOLVE:
            require(math.prod(window) > 1 or (rows, columns) == x.shape[2:])
            if (
                x.shape[1] % 2 and not self._is_wide
            ):  # inputs are read in pairs, and even a weight of zero must not meet a stray NaN
                require(operands[INPUT].pitch == x.shape[1] and x.numel() == operands[INPUT].source.size)
                past_the_end = {OUT: Operand(operands[INPUT].source, x.numel()), INPUT: Operand(torch.zeros(1))}
                self.emit(codes.ELEMENTWISE, past_the_end, rows=1, columns=1, channels=1)
        self.emit(
            kind, operands | {OUT: self.matrix(out)}, rows=rows, columns=columns, channels=channels,
            in_rows=x.shape[2], in_columns=x.shape[3], in_channels=x.shape[1], window_rows=window[0],
            window_columns=window[1], stride=stride[0], top=padding[0], left=padding[1], dilation=dilation[0],
            halvings=halvings,
        )  # fmt: skip
        return out.permute(0, 3, 1, 2)

    def _lower_conv2d(
        self,
        x: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Tensor:
        channels = len(weight)
        window = weight.shape[2:] or (1, 1)
        operands = {BIAS: Operand(F.pad(torch.zeros(channels) if bias is None else bias, (0, BLOCK)))}
        if 1 < groups == channels == x.shape[1] and _pair(dilation) == (1, 1):
            operands[WEIGHTS] = Operand(weight.flatten(1).T.contiguous())
            return self._window(codes.DEPTHWISE, x, channels, operands, window, stride, padding)
        require(4 * x.shape[1] < ZEROS_BYTES)
        is_plain = (*window, *_pair(stride), *_pair(padding), *_pair(dilation)) == (3, 3, 1, 1, 1, 1, 1, 1)
        fits = x.shape[1] % LANES == 0 and x.shape[1] <= winograd.MOST_CHANNELS
        pays = x.shape[2] * x.shape[3] >= FEWEST_WINOGRAD_PIXELS and not self.chosen_pixels
        kind = codes.WINOGRAD if self._is_wide and is_plain and fits and pays else codes.CONVOLVE
        dense = self._packed_weights.get((id(weight), kind))
        if dense is None:
            dense = torch.block_diag(*weight.flatten(1).chunk(groups)).view(channels, -1, *window)
            if kind == codes.WINOGRAD:
                transform = torch.from_numpy(WEIGHT_TRANSFORM)
                dense = transform @ dense.double() @ transform.T
            dense = _packed(dense, self._dtype)
            if isinstance(weight, nn.Parameter):
                self._packed_weights[id(weight), kind] = dense
        operands[WEIGHTS] = Operand(dense)
        if self.chosen_pixels:
            operands[INDICES] = self.chosen_pixels
        return self._window(kind, x, channels, operands, window, stride, padding, dilation)

    def _lower_linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        with self:  # this copies where it must
            column = x.reshape(1, -1, 1, x.shape[-1]).permute(0, 3, 1, 2)
        return _pixels_first(self._lower_conv2d(column, weight, bias)).view(*x.shape[:-1], -1)

    def _lower_avg_pool2d(
        self, x: Tensor, window: Any, stride: Any = (), padding: Any = 0, ceil_mode: bool = False, *others: Any
    ) -> Tensor:
        window, stride = _pair(window), _pair(stride or window)
        require(not others and not (ceil_mode and any((size - window[0]) % stride[0] for size in x.shape[2:])))
        weight = torch.full((x.shape[1], 1, *window), 1 / math.prod(window))
        return self._lower_conv2d(x, weight, None, stride, padding, groups=x.shape[1])

    def _lower_max_pool2d(
        self, x: Tensor, window: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, ceil_mode: bool = False
    ) -> Tensor:
        window, stride = _pair(window), _pair(stride or window)
        require(
            _pair(dilation) == (1, 1)
            and not (ceil_mode and any((size - window[0]) % stride[0] for size in x.shape[2:]))
        )
        return self._window(codes.MAX_POOL, x, x.shape[1], {}, window, stride, padding)

    def _lower_upsample_nearest2d(self, x: Tensor, size: Sequence[int] | None, factors: Any = None) -> Tensor:
        require(list(size or ()) == [2 * side for side in x.shape[2:]] or list(factors or ()) == [2, 2])
        return self._window(codes.MAX_POOL, x, x.shape[1], {}, 1, halvings=1)

    def _by_pixel(self, kind: int, x: Tensor, out: Tensor, factor: float = 0) -> Tensor:
        operands = {INPUT: self.matrix(x), OUT: self.matrix(out)}
        self.emit(kind, operands, rows=math.prod(x.shape[:-1]), channels=x.shape[-1], factor=factor)
        return out

    def _norm(self, kind: int, x: Tensor, shape: Sequence[int], weight: Tensor | None, epsilon: float | None) -> Tensor:
        require(len(shape) == 1 and epsilon is not None)
        out = self._by_pixel(kind, x, self.new_map(*x.shape), epsilon or 0)
        return out if weight is None else self._lower_mul(out, weight)

    def _lower_layer_norm(
        self,
        x: Tensor,
        shape: Sequence[int],
        weight: Tensor | None = None,
        bias: Tensor | None = None,
        eps: float = 1e-5,
        cudnn: bool = True,
    ) -> Tensor:
        require(bias is None)
        return self._norm(codes.LAYER_NORM, x, shape, weight, eps)

    def _lower_rms_norm(
        self, x: Tensor, shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
    ) -> Tensor:
        return self._norm(codes.RMS_NORM, x, shape, weight, eps)

    def _lower_mean(self, x: Tensor, dim: Sequence[int] = (), keepdim: bool = False) -> Tensor:
        require(x.ndim == 4 and not keepdim and list(dim) in ([3], [1, 2]))
        if list(dim) == [3]:
            return self._by_pixel(codes.CHANNEL_MEAN, x, self.new_map(*x.shape[:3], 1))[..., 0]
        return self._by_pixel(codes.PIXEL_MEAN, x, self.new_map(1, x.shape[3]))

    def _lower_max(self, x: Tensor, dim: Any = None, keepdim: bool = False) -> tuple[Tensor, Tensor]:
        require(isinstance(dim, int) and dim == x.ndim - 1 and not keepdim)
        return self._by_pixel(codes.CHANNEL_MAX, x, self.new_map(*x.shape[:-1], 1))[..., 0], torch.empty(0)

    def _lower_weighted_features(
        self, padded: Tensor, parameters: Tensor, stride: int, rows: int, columns: int, _: Any
    ) -> Tensor:
        _, in_rows, in_columns, channels = padded.shape
        require(channels <= MOST_STEM_CHANNELS)
        out = self.new_map(1, rows, columns, feature_width(channels))
        self.emit(
            codes.WEIGHTED_FEATURES, {OUT: self.matrix(out), INPUT: self.matrix(padded), WEIGHTS: Operand(parameters)},
            rows=rows, columns=columns, channels=out.shape[3], in_rows=in_rows, in_columns=in_columns,
            in_channels=channels, stride=stride,
        )  # fmt: skip
        return out

    def _lower_scan(self, *args: Any) -> tuple[Tensor, Tensor]:
        scan = Scan(*args[:11])
        _, length, slots, width = scan.u.shape
        directions, _, size = scan.A.shape
        controls = self.buffer(scan.delta)
        offsets = [x.storage_offset() for x in (scan.delta, scan.B, scan.C)]
        require(
            scan.ways != FORWARD
            and scan.u.is_contiguous()
            and not width % LANES
            and scan.rank + 2 * size <= MOST_CONTROLS
        )
        require(
            offsets == [0, scan.rank, scan.rank + size]
            and controls.size == length * directions * (scan.rank + 2 * size)
        )
        assert scan.delta_weight is not None and scan.D is not None and scan.delta_bias is not None
        controls.wide = True
        y = self.new_map(*scan.u.shape, wide=True)
        operands = {
            OUT: self.matrix(y),
            INPUT: self._narrow_matrix(scan.u),
            OTHER: Operand(controls),
            WEIGHTS: Operand(torch.cat([scan.delta_weight, scan.A.mT, scan.D[:, None], scan.delta_bias[:, None]], 1)),
            INDICES: Operand(torch.from_numpy(walking_orders(scan.ways, scan.height, length))),
            SPARE: Operand(Buffer(-(-length // CHUNK) * size * width, wide=True)),
        }
        self.emit(
            codes.SCAN,
            operands,
            rows=length,
            channels=width,
            directions=directions,
            slots=slots,
            rank=scan.rank,
            states=size,
        )
        return y, torch.empty(0)

    def pixels_above(self, x: Tensor, threshold: float) -> Operand:
        """For `chosen_pixels`: where `x` [1, channels, rows, columns] passes the threshold, and one pixel around."""
        _, channels, rows, columns = x.shape
        chosen = Operand(Buffer(1 + rows * columns, wide=True))
        operands = {OUT: chosen, INPUT: self.matrix(_pixels_first(x))}
        self.emit(codes.SELECT, operands, rows=rows, columns=columns, channels=channels, factor=threshold)
        return chosen
