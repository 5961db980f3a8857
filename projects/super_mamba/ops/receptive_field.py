"""RFAConv's nine-fold expansion on a CPU, for 3x3 windows, with no tensor between the input and the result."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn import functional as F
from torch.utils.flop_counter import register_flop_formula

from .cpu import receptive_field as kernels
from .cpu.simd import LANES


class Windows(NamedTuple):
    padded: Tensor  # float32 [batch, height + 2, width + 1 + spare, channels]
    stride: int
    rows: int
    columns: int

    @classmethod
    def of(cls, x: Tensor, stride: int) -> "Windows":
        """`x` is [batch, channels, height, width]. The spare columns let a whole vector be read at the last window."""
        padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1 + -(-LANES // x.shape[1]), 1, 1)).float().contiguous()
        return cls(padded, stride, -(-x.shape[2] // stride), -(-x.shape[3] // stride))

    @property
    def total(self) -> int:
        return len(self.padded) * self.rows * self.columns


def feature_width(channels: int) -> int:
    return -(-9 * channels // LANES) * LANES


@torch.library.custom_op("super_mamba::weighted_features", mutates_args=())
def _features(padded: Tensor, parameters: Tensor, stride: int, rows: int, columns: int, dtype: torch.dtype) -> Tensor:
    out = padded.new_empty(len(padded), rows, columns, feature_width(len(parameters)), dtype=dtype)
    kernels.features(padded.flatten(2), parameters, stride, out)
    return out


def _save(ctx: Any, inputs: tuple, output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:2])
    ctx.stride = inputs[2]


@once_differentiable
def _feature_gradients(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    padded, parameters = ctx.saved_tensors
    wanted = ctx.needs_input_grad[0]
    d_padded = torch.zeros_like(padded if wanted else padded[:, :0], memory_format=torch.contiguous_format)
    d_parameters = padded.new_empty(len(padded), parameters.numel())
    kernels.feature_gradients(
        padded.flatten(2), parameters, ctx.stride, grad.contiguous(), d_padded.flatten(2), d_parameters
    )
    return d_padded if wanted else None, d_parameters.sum(0).view_as(parameters), None, None, None, None


_features.register_autograd(_feature_gradients, setup_context=_save)


@register_flop_formula(torch.ops.super_mamba.weighted_features)
def _flops(padded: tuple, _parameters: tuple, _stride: int, rows: int, columns: int, *_: Any, **__: Any) -> int:
    return 2 * padded[0] * rows * columns * padded[3] * 9 * 10


def weighted_features(windows: Windows, filters: Tensor, bias: Tensor, attention: Tensor) -> Tensor:
    """ReLU of nine filters of each window, times the softmax over the nine of `attention` times the window's mean.

    `filters` is [9, channels, 9], and `bias` and `attention` [9, channels]. The result is [batch, rows, columns,
    9 * channels] in that order, with zeros up to a whole vector, and in bfloat16 under that autocast.
    """
    parameters = torch.cat([filters, bias[..., None], attention[..., None]], 2).transpose(0, 1).float().contiguous()
    narrow = torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu") == torch.bfloat16
    return _features(windows.padded, parameters, *windows[1:], torch.bfloat16 if narrow else torch.float32)


class _Moments(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, padded: Tensor, *geometry: int) -> Tensor:
        ctx.save_for_backward(padded)
        ctx.geometry = geometry
        sums = padded.new_empty(len(padded), padded.shape[3], 9, 10)
        kernels.moments(padded.flatten(2), *geometry, sums)
        return sums.double().sum(0)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (padded,) = ctx.saved_tensors
        products, sums = grad.split([9, 1], 2)
        slopes = torch.cat([products + products.mT, sums], 2).float()
        d_padded = torch.zeros_like(padded)
        kernels.moment_gradients(padded.flatten(2), *ctx.geometry, slopes, d_padded.flatten(2))
        return d_padded, None, None, None


def window_moments(windows: Windows) -> tuple[Tensor, Tensor]:
    """The mean [channels, 9] and the covariance [channels, 9, 9] of all windows."""
    products, mean = (_Moments.apply(*windows) / windows.total).split([9, 1], 2)
    return mean[..., 0].float(), (products - mean * mean.mT).float()
