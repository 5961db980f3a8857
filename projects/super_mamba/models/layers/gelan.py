"""The blocks of YOLOv9's generalised efficient layer aggregation network (Wang, Yeh and Liao, 2024)."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .conv import ConvNorm
from .rep import RepConv

conv_block = partial(ConvNorm, activation=nn.SiLU)


class Bottleneck(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.rep = RepConv(channels)
        self.conv = conv_block(channels, channels, 3)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(self.rep(x))


class CrossStage(nn.Module):
    """Half of the width goes through `depth` bottlenecks, and half goes around them."""

    def __init__(self, in_channels: int, out_channels: int, depth: int) -> None:
        super().__init__()
        half = out_channels // 2
        self.deep = nn.Sequential(conv_block(in_channels, half), *(Bottleneck(half) for _ in range(depth)))
        self.short = conv_block(in_channels, half)
        self.join = conv_block(2 * half, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.join(torch.cat([self.deep(x), self.short(x)], 1))


class ELAN(nn.Module):
    """Two steps in a row on half of `middle` channels, and a join of everything on the way.

    A step is a cross-stage block and a convolution (RepNCSPELAN4), or at depth 0 the convolution alone (ELAN1).
    """

    def __init__(self, in_channels: int, out_channels: int, middle: int, depth: int) -> None:
        super().__init__()
        half = middle // 2
        self.entry = conv_block(in_channels, 2 * half)
        self.steps = nn.ModuleList(
            nn.Sequential(*([CrossStage(half, half, depth)] if depth else []), conv_block(half, half, 3))
            for _ in range(2)
        )
        self.join = conv_block(4 * half, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        x = self.entry(x)
        first = self.steps[0](x.chunk(2, 1)[1])
        return self.join(torch.cat([x, first, self.steps[1](first)], 1))


class SPPELAN(nn.Module):
    """A join of the maxima over windows of 1, 5, 9 and 13."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.entry = conv_block(in_channels, out_channels // 2)
        self.join = conv_block(out_channels // 2 * 4, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        maps = [self.entry(x)]
        for _ in range(3):
            maps.append(F.max_pool2d(maps[-1], 5, 1, 2))
        return self.join(torch.cat(maps, 1))


class AConv(nn.Module):
    """Halves a map: a 2x2 mean against aliasing, then a strided convolution."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.conv = conv_block(in_channels, out_channels, 3, stride=2)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(F.avg_pool2d(x, 2, 1))


class ADown(nn.Module):
    """As AConv for half of the channels. The other half is halved by its maxima."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.strided = conv_block(in_channels // 2, out_channels // 2, 3, stride=2)
        self.pooled = conv_block(in_channels // 2, out_channels // 2)

    def forward(self, x: Tensor) -> Tensor:
        first, second = F.avg_pool2d(x, 2, 1).chunk(2, 1)
        return torch.cat([self.strided(first), self.pooled(F.max_pool2d(second, 3, 2, 1))], 1)


HALVINGS = {"AConv": AConv, "ADown": ADown}
