"""Receptive-field attention convolution (Zhang et al., 2023)."""

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from .conv import batch_norm


def _uniform(bound: float, *shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


@MODELS.register_module()
class RFAConv(nn.Module):
    """Each channel gets kernel² features of every window, weighted by a softmax that the window's mean steers.

    The original tiles those features into a larger map and convolves it with stride `kernel`, which equals the matrix
    `mix` here. A stem has too few channels to fill a CPU's vector register, so there this layer is channels-first.
    """

    def __init__(self, in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        taps = kernel**2
        self.kernel, self.stride = kernel, stride
        self.attention = _uniform(1, taps, in_channels)
        self.filters = _uniform(1 / kernel, taps, in_channels, taps)
        self.feature_norm = batch_norm(taps * in_channels)
        self.mix = _uniform((taps * in_channels) ** -0.5, out_channels, taps * in_channels)
        self.norm = batch_norm(out_channels)

    def forward(self, x: Tensor) -> Tensor:
        channels, padding = x.shape[1], self.kernel // 2
        layout = torch.contiguous_format if x.is_cpu else torch.channels_last
        # A dense convolution with zeros between channels is faster than a depthwise one with many outputs a channel.
        filters = self.filters[:, :, None] * torch.eye(channels, device=x.device, dtype=self.filters.dtype)[:, :, None]
        features = F.conv2d(x, filters.view(-1, channels, self.kernel, self.kernel), None, self.stride, padding)
        features = F.relu(self.feature_norm(features.contiguous(memory_format=layout)))
        means = F.avg_pool2d(x, self.kernel, self.stride, padding).to(features.dtype).contiguous()
        weights = (means[:, None] * self.attention.to(means.dtype)[:, :, None, None]).softmax(1, dtype=means.dtype)
        mixed = self.mix.expand(x.shape[0], -1, -1).bmm((features * weights.flatten(1, 2)).flatten(2))
        return F.silu(self.norm(mixed.unflatten(2, features.shape[2:]).contiguous(memory_format=layout)))
