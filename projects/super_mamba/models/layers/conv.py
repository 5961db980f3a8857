"""Convolution with batch normalisation."""

from typing import Any

from torch import Tensor, nn

from ...ops.norms import norm_and_activate


def batch_norm(channels: int) -> nn.BatchNorm2d:
    return nn.BatchNorm2d(channels, eps=1e-3, momentum=0.03)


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
