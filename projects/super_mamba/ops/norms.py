"""Norms for training on a CPU, where PyTorch's own make several slow passes over a narrow channels-last map."""

from math import lcm
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from .backends import has_cpu_kernels
from .cpu import norms as kernels
from .cpu.simd import LANES

_ACTIVATIONS = {type(None): kernels.IDENTITY, nn.ReLU: kernels.RELU, nn.SiLU: kernels.SILU}


def _rows(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1).reshape(-1, lcm(x.shape[1], LANES)).contiguous()


def _like(rows: Tensor, shape: torch.Size) -> Tensor:
    return rows.view(shape[0], *shape[2:], shape[1]).permute(0, 3, 1, 2)


class _BatchNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, norm: nn.BatchNorm2d, activation: int) -> Tensor:
        rows = _rows(x)
        channels = len(weight)
        out = torch.empty_like(rows)
        table = np.empty((8, rows.shape[1]), np.float32)
        table[kernels.MEAN].reshape(-1, channels)[:] = rows[0, :channels].float().numpy()
        sums = np.zeros((kernels.PARTS, 2, rows.shape[1]), np.float32)
        kernels.batch_norm(rows, weight, bias, norm.eps, activation, table, sums, out)
        mean, variance = (torch.from_numpy(table[row, :channels]) for row in (kernels.MEAN, kernels.VARIANCE))
        track_statistics(norm, mean, variance, x.numel() // channels)
        ctx.save_for_backward(rows)
        ctx.settings = channels, norm.eps, activation, table
        return _like(out, x.shape)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (rows,) = ctx.saved_tensors
        channels, *_, table = ctx.settings
        d_x = torch.empty_like(rows)
        sums = np.zeros((kernels.PARTS, 2, rows.shape[1]), np.float32)
        kernels.batch_norm_gradients(rows, _rows(grad), *ctx.settings, sums, d_x)
        d_weight, d_bias = (
            torch.from_numpy(table[row, :channels].copy()) for row in (kernels.D_SCALE, kernels.D_SHIFT)
        )
        return _like(d_x, grad.shape), d_weight, d_bias, None, None


@torch.no_grad()
def track_statistics(norm: Any, mean: Tensor, variance: Tensor, count: int) -> None:
    """Update a batch norm as its own forward pass would, from `count` values a channel with this mean and variance."""
    norm.num_batches_tracked.add_(1)
    momentum = 1 / int(norm.num_batches_tracked) if norm.momentum is None else norm.momentum
    norm.running_mean.lerp_(mean, momentum)
    norm.running_var.lerp_(variance * (count / max(count - 1, 1)), momentum)


def norm_and_activate(x: Tensor, norm: nn.Module | None, activation: nn.Module | None) -> Tensor:
    """`activation(norm(x))`, where either may be absent."""
    usual = type(norm) is nn.BatchNorm2d and norm.training and norm.affine and norm.track_running_stats
    usual = usual and type(activation) in _ACTIVATIONS
    if norm and usual and has_cpu_kernels(x) and not x.numel() % lcm(x.shape[1], LANES):
        return _BatchNorm.apply(x, norm.weight, norm.bias, norm, _ACTIVATIONS[type(activation)])
    x = norm(x) if norm else x
    return activation(x) if activation else x


class _LayerNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        out = x.new_empty(x.shape)
        ctx.scales = np.empty(x.numel() // x.shape[-1], np.float32)
        kernels.layer_norm(x.contiguous().flatten(0, -2), 1e-5, ctx.scales, out.flatten(0, -2))
        ctx.save_for_backward(out)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        (out,) = ctx.saved_tensors
        d_x = grad.new_empty(grad.shape)
        kernels.layer_norm_gradients(
            out.flatten(0, -2), grad.contiguous().flatten(0, -2), ctx.scales, d_x.flatten(0, -2)
        )
        return d_x


def layer_norm(x: Tensor, channels: int) -> Tensor:
    """Over the last axis, with no scale or shift. Its sums are float32, and the result has the type of `x`."""
    if x.requires_grad and x.ndim > 1 and not channels % LANES and has_cpu_kernels(x):
        return _LayerNorm.apply(x)
    with torch.autocast(x.device.type, enabled=False):  # which would make a float32 copy of the map
        return nn.functional.layer_norm(x, [channels])
