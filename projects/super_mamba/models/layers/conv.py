"""Convolution with batch normalisation."""

from typing import Any

from mmcv.cnn import ConvModule
from torch import Tensor, nn

from ...ops.norms import norm_and_activate


def batch_norm(channels: int) -> nn.BatchNorm2d:
    return nn.BatchNorm2d(channels, eps=1e-3, momentum=0.03)


def is_plain_conv_module(layer: Any) -> bool:
    """Whether a layer is mmcv's `ConvModule` in its usual form: an ordinary convolution, a batch norm, an activation.

    It may instead normalise first, standardise its weights or pad by itself, and then its norm cannot be merged.
    """
    if not isinstance(layer, ConvModule) or type(layer.conv) is not nn.Conv2d:
        return False
    has_batch_norm = isinstance(layer.norm, nn.BatchNorm2d | nn.SyncBatchNorm) and layer.norm.track_running_stats
    is_reworked = layer.with_spectral_norm or layer.with_explicit_padding
    return has_batch_norm and tuple(layer.order) == ("conv", "norm", "act") and not is_reworked


class ConvNorm(nn.Module):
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
        self.norm: Any = batch_norm(out_channels)  # None once it is folded
        self.activation = activation() if activation else None

    def forward(self, x: Tensor) -> Tensor:
        return norm_and_activate(self.conv(x), self.norm, self.activation)


class LocalResidual(nn.Module):
    """A 3x3 convolution added to its input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv = ConvNorm(channels, channels, 3, activation=nn.SiLU)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(x)
