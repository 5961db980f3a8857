"""Receptive-field attention convolution (Zhang et al., 2023)."""

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from .conv import ConvNorm, batch_norm


@MODELS.register_module()
class RFAConv(nn.Module):
    """Each channel gets kernel² features of every window, weighted by a softmax that the window's mean steers.

    The original tiles those features into a larger map and convolves it with stride `kernel`. That equals the 1x1
    convolution here. Features are ordered tap first, so that every step works on whole rows of channels.
    """

    def __init__(self, in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        taps = kernel**2
        self.kernel, self.stride = kernel, stride
        self.attention = nn.Parameter(torch.empty(taps, in_channels).uniform_(-1, 1))
        self.filters = nn.Parameter(torch.empty(taps, in_channels, kernel, kernel).uniform_(-1 / kernel, 1 / kernel))
        self.norm = batch_norm(taps * in_channels)
        self.mix = ConvNorm(taps * in_channels, out_channels, activation=nn.SiLU)

    def forward(self, x: Tensor) -> Tensor:
        taps, channels = self.attention.shape
        padding = self.kernel // 2
        dense = self.filters[:, :, None] * torch.eye(channels, device=x.device)[:, :, None, None]
        features = F.conv2d(x, dense.flatten(0, 1), None, self.stride, padding)
        features = F.relu(self.norm(features.contiguous(memory_format=torch.channels_last)))
        means = F.avg_pool2d(x, self.kernel, self.stride, padding).permute(0, 2, 3, 1).to(features.dtype)
        weights = (means[..., None, :] * self.attention.to(means.dtype)).softmax(-2, dtype=means.dtype)
        return self.mix(features * weights.flatten(-2).permute(0, 3, 1, 2))
