"""Float32 3x3 convolutions for training on a CPU, where PyTorch's own have no Winograd method."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.overrides import TorchFunctionMode

from .backends import has_cpu_kernels
from .cpu import convolution as kernels
from .cpu import winograd
from .cpu.launch import thread_count
from .cpu.simd import LANES

_WEIGHT_TRANSFORM = torch.tensor(np.kron(winograd.WEIGHT_TRANSFORM, winograd.WEIGHT_TRANSFORM), dtype=torch.float32)
FEWEST_PIXELS = 512  # in a batch's output. With fewer, preparing the weights takes longer than the kernels save.


def _matrices(taps: Tensor) -> Tensor:
    """Turn [taps, rows, columns] into the kernels' layout. Nine taps are first transformed by Winograd's method."""
    packed = taps.unflatten(2, (-1, LANES)).transpose(1, 2).contiguous()
    return packed if len(taps) == 1 else (_WEIGHT_TRANSFORM @ packed.flatten(1)).view(-1, *packed.shape[1:])


class _Convolution(torch.autograd.Function):
    """Maps are [batch, rows, columns, channels]. `taps` is [9, in, out] for Winograd's method, or [1, 9 * in, out]."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, taps: Tensor, stride: int) -> Tensor:
        size = [-(-length // stride) for length in x.shape[1:3]]
        side = 1 if len(taps) == 1 else winograd.OUT_SIDE
        counts = [-(-length // side) for length in size]
        ctx.grids = kernels.Grid(side + 2, side * stride, 1, *counts), kernels.Grid(side, side, 0, *counts)
        ctx.save_for_backward(x, taps)
        out = x.new_empty(len(x), *size, taps.shape[2])
        kernels.convolve(x, _matrices(taps), *ctx.grids, thread_count(), out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        x, taps = ctx.saved_tensors
        _, rows, columns = taps.shape
        transposed = _matrices(taps.mT)
        parts = min(thread_count(), len(x))
        d_x = torch.empty_like(x)
        d_matrices = x.new_empty(parts, len(transposed), columns // LANES, rows, LANES)
        kernels.convolution_gradients(x, transposed, grad.contiguous(), *ctx.grids, d_x, d_matrices)
        if len(taps) == 1:
            d_packed = d_matrices.sum(0)
        else:  # one product sums the threads' parts and transforms them back
            d_packed = _WEIGHT_TRANSFORM.T.repeat(1, parts) @ d_matrices.view(parts * winograd.PLACES, -1)
        return d_x, d_packed.view(len(taps), -1, rows, LANES).transpose(1, 2).flatten(2), None


def convolve_3x3(x: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
    """`conv2d` with a padding of 1 and a stride of 1 or 2. Channels, in and out, are multiples of 16."""
    taps = weight.permute(2, 3, 1, 0).reshape(9 if stride == 1 else 1, -1, len(weight))
    out = _Convolution.apply(x.permute(0, 2, 3, 1).contiguous(), taps, stride)
    out = (out if bias is None else out + bias).permute(0, 3, 1, 2)
    # The layout is the one that PyTorch would give, on which a later `view` may count.
    return out if x.stride(1) == 1 or weight.stride(1) == 1 else out.contiguous()


def _kernels_suit(x: Tensor, weight: Tensor, bias: Tensor | None, *settings: Any) -> bool:
    """Whether the kernels can do a call of `conv2d` as `nn.Conv2d` makes it, and faster than PyTorch."""
    stride = settings[0]
    is_plain = settings[1:] == ((1, 1), (1, 1), 1) and stride in ((1, 1), (2, 2)) and weight.shape[2:] == (3, 3)
    if not (is_plain and x.ndim == 4 and x.shape[1] == weight.shape[1] and has_cpu_kernels(x)):
        return False
    # Activation checkpointing repeats the call outside our context, and must find the same tensors saved.
    if torch._C._autograd._top_saved_tensors_default_hooks(False):
        return False
    is_float32 = x.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    fills_vectors = len(weight) % LANES == weight.shape[1] % LANES == 0
    has_enough_work = len(x) >= thread_count() and x.numel() >= FEWEST_PIXELS * x.shape[1] * stride[0] ** 2
    return is_float32 and fills_vectors and has_enough_work


class KernelConvolutions(TorchFunctionMode):
    """In this context, the convolutions of any model run on our CPU kernels wherever those suit them."""

    def __torch_function__(self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if func is torch.conv2d and len(args) == 7 and _kernels_suit(*args):
            x, weight, bias, (stride, _), *_ = args
            return convolve_3x3(x, weight, bias, stride)
        return func(*args, **(kwargs or {}))
