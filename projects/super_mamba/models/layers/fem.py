"""FFCA-YOLO's feature enhancement module (Zhang et al., 2024)."""

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from .conv import ConvNorm


@MODELS.register_module()
class FEM(nn.Module):
    """A local branch and two dilated ones add context to a 1x1 shortcut."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        if in_channels < 16:
            raise ValueError(f"FEM needs at least 16 input channels, not {in_channels}")
        narrow = in_channels // 8
        middle = 3 * (narrow // 2)
        wide = 2 * narrow

        def dilated(first: tuple[int, int], second: tuple[int, int]) -> nn.Sequential:
            return nn.Sequential(
                ConvNorm(in_channels, narrow, activation=nn.ReLU),
                ConvNorm(narrow, middle, first, activation=nn.ReLU),
                ConvNorm(middle, wide, second, activation=nn.ReLU),
                ConvNorm(wide, wide, 3, dilation=5),
            )

        local = nn.Sequential(ConvNorm(in_channels, wide, activation=nn.ReLU), ConvNorm(wide, wide, 3))
        self.branches = nn.ModuleList([local, dilated((1, 3), (3, 1)), dilated((3, 1), (1, 3))])
        self.join = ConvNorm(3 * wide, out_channels)
        nn.init.constant_(self.join.norm.weight, 5)  # or the context would start at a tenth of the shortcut
        self.shortcut = ConvNorm(in_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        context = self.join(torch.cat([branch(x) for branch in self.branches], 1))
        return F.relu(torch.add(self.shortcut(x), context, alpha=0.1))
