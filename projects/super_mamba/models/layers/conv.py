"""Convolution with batch normalisation."""

from typing import Any

import torch
from torch import Tensor, nn


def batch_norm(channels: int) -> nn.BatchNorm2d:
    return nn.BatchNorm2d(channels, eps=1e-3, momentum=0.03)


@torch.no_grad()
def track_statistics(norm: Any, mean: Tensor, variance: Tensor, count: int) -> None:
    """Update a batch norm as its own forward pass would, from `count` values a channel with this mean and variance."""
    norm.num_batches_tracked += 1
    momentum = 1 / int(norm.num_batches_tracked) if norm.momentum is None else norm.momentum
    norm.running_mean.lerp_(mean, momentum)
    norm.running_var.lerp_(variance * (count / max(count - 1, 1)), momentum)


class ConvNorm(nn.Sequential):
    """Convolution, batch norm and an optional activation. At stride 1 the size is kept."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel: int | tuple[int, int] = 1,
        stride: int = 1,
        dilation: int = 1,
        groups: int = 1,
        activation: type[nn.ReLU | nn.SiLU] | None = None,
    ) -> None:
        super().__init__()
        height, width = (kernel, kernel) if isinstance(kernel, int) else kernel
        padding = (height // 2 * dilation, width // 2 * dilation)
        self.conv = nn.Conv2d(in_channels, out_channels, kernel, stride, padding, dilation, groups, bias=False)
        self.norm = batch_norm(out_channels)
        if activation:
            self.activation = activation()
