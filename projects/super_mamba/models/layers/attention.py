"""Super Mamba's two attention gates. Both take channels-last maps, [batch, height, width, channels]."""

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class SpatialAttention(nn.Module):
    """SAM (Eqs. 8-13): weigh each pixel by its mean and its maximum over channels."""

    def __init__(self, kernel: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2, 1, kernel, padding=kernel // 2)

    def forward(self, x: Tensor) -> Tensor:
        summary = torch.stack([x.mean(3), x.max(3).values], 1)
        return x * self.conv(summary).sigmoid().squeeze(1)[..., None]


@MODELS.register_module()
class SqueezeExcitation(nn.Module):
    """SE (Eqs. 18-21): weigh each channel by the means of all channels over the map."""

    def __init__(self, channels: int, ratio: int = 16) -> None:
        super().__init__()
        hidden = max(channels // ratio, 1)
        self.gate = nn.Sequential(nn.Linear(channels, hidden), nn.SiLU(), nn.Linear(hidden, channels), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        return x * self.gate(x.mean((1, 2)))[:, None, None]
