"""Receptive-field attention convolution (Zhang et al., 2023)."""

from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_linear_bn_weights

from ...ops.backends import has_cpu_kernels
from ...ops.norms import norm_and_activate, track_statistics
from ...ops.receptive_field import Windows, weighted_features, window_moments
from .conv import batch_norm


def _uniform(bound: float, *shape: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(-bound, bound))


@MODELS.register_module()
class RFAConv(nn.Module):
    """Each channel gets kernel² features of every window, weighted by a softmax that the window's mean steers.

    The original tiles those features into a larger map and convolves it with stride `kernel`, which equals the matrix
    `mix` here.
    """

    def __init__(self, in_channels: int, out_channels: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        taps = kernel**2
        self.in_channels = in_channels
        self.kernel = kernel
        self.stride = stride
        self.attention = _uniform(1, taps, in_channels)
        self.filters = _uniform(1 / kernel, taps, in_channels, taps)
        self.feature_norm = batch_norm(taps * in_channels)
        self.mix = _uniform((taps * in_channels) ** -0.5, out_channels, taps * in_channels)
        self.norm: Any = batch_norm(out_channels)
        self.activation = nn.SiLU()
        self.bias: nn.Parameter | None = None

    def fold_norm(self) -> None:
        """Merge the last norm into `mix`, for inference."""
        norm = self.norm
        statistics = norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        self.mix, self.bias = fuse_linear_bn_weights(self.mix, None, *statistics)
        self.norm = None

    def forward(self, x: Tensor) -> Tensor:
        fused = self.kernel == 3 and has_cpu_kernels(x)
        return norm_and_activate(self._mixed_by_kernels(x) if fused else self._mixed(x), self.norm, self.activation)

    def _mixed(self, x: Tensor) -> Tensor:
        channels = self.in_channels
        padding = self.kernel // 2
        # A dense convolution with zeros between channels is faster than a depthwise one with many outputs a channel.
        filters = self.filters[:, :, None] * torch.eye(channels, device=x.device, dtype=self.filters.dtype)[:, :, None]
        features = F.conv2d(x, filters.view(-1, channels, self.kernel, self.kernel), None, self.stride, padding)
        features = F.relu(self.feature_norm(features))
        means = F.avg_pool2d(x, self.kernel, self.stride, padding).to(features.dtype).contiguous()
        weights = (means[:, None] * self.attention.to(means.dtype)[:, :, None, None]).softmax(1, dtype=means.dtype)
        return F.conv2d(features * weights.flatten(1, 2), self.mix[:, :, None, None], self.bias)

    def _mixed_by_kernels(self, x: Tensor) -> Tensor:
        """The filters are linear, so the features' statistics follow from the windows', and their norm folds in."""
        norm: Any = self.feature_norm
        windows = Windows.of(x, self.stride)
        with torch.autocast("cpu", enabled=False):
            if norm.training:
                window_mean, covariance = window_moments(windows)
                mean = (self.filters * window_mean).sum(2).flatten()
                variance = torch.einsum("jca,cab,jcb->jc", self.filters, covariance, self.filters).flatten().clamp(0)
                track_statistics(norm, mean, variance, windows.total)
            else:
                mean = norm.running_mean
                variance = norm.running_var
            scale = norm.weight * (variance + norm.eps).rsqrt()
            filters = self.filters * scale.view(9, -1, 1)
            bias = (norm.bias - mean * scale).view(9, -1)
        features = weighted_features(windows, filters, bias, self.attention)
        return F.linear(features, F.pad(self.mix, (0, features.shape[3] - self.mix.shape[1])), self.bias).permute(
            0, 3, 1, 2
        )
