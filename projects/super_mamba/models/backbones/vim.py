"""SOAR's Vision Mamba encoder, and a feature pyramid on it."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from ..layers.bimamba import BiMamba
from ..layers.conv import ConvNorm
from .freezing import FreezableBackbone

PATCH = 16
STRIDE = 8


@MODELS.register_module()
class VimEncoder(nn.Module):
    """Eqs. 8 and 9: overlapping patches behind a class token, learned positions, bidirectional layers and a norm.

    It gives the class token [batch, width] and the patches' tokens as a map. The positions are learned for a square of
    `image_size`, and are interpolated to any other size.
    """

    def __init__(
        self, in_channels: int = 3, width: int = 192, depth: int = 24, state_size: int = 16, image_size: int = 224
    ) -> None:
        super().__init__()
        self.width = width
        side = (image_size - PATCH) // STRIDE + 1
        self.patches = nn.Conv2d(in_channels, width, PATCH, STRIDE)
        self.class_token, self.class_position, self.positions = (
            nn.Parameter(nn.init.trunc_normal_(torch.empty(shape), std=0.02))
            for shape in (width, width, (side, side, width))
        )
        self.layers = nn.Sequential(*(BiMamba(width, state_size, depth=depth) for _ in range(depth)))
        self.norm = nn.RMSNorm(width, eps=1e-5)

    def no_weight_decay(self) -> list[nn.Parameter]:
        return [self.positions]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        patches = self.patches(images)
        batch, _, rows, columns = patches.shape
        positions = F.interpolate(self.positions.permute(2, 0, 1)[None], (rows, columns), mode="bicubic")
        first = (self.class_token + self.class_position).expand(batch, 1, -1)
        tokens = self.norm(self.layers(torch.cat([first, (patches + positions).flatten(2).transpose(1, 2)], 1)))
        return tokens[:, 0], tokens[:, 1:].reshape(batch, rows, columns, self.width).permute(0, 3, 1, 2)


def _level(in_channels: int, out_channels: int, stride: int) -> nn.Sequential:
    if stride < STRIDE:
        resize: nn.Module = nn.ConvTranspose2d(in_channels, in_channels, STRIDE // stride, STRIDE // stride)
    else:
        resize = nn.MaxPool2d(stride // STRIDE, ceil_mode=True) if stride > STRIDE else nn.Identity()
    return nn.Sequential(resize, ConvNorm(in_channels, out_channels), ConvNorm(out_channels, out_channels, 3))


@MODELS.register_module()
class VimPyramid(FreezableBackbone):
    """Maps of `out_channels` at `out_strides`, all from the last layer of a `VimEncoder` with these `settings`.

    For `frozen_stages`, the stem is the convolution that makes the patches, and each layer is a stage.
    """

    def __init__(
        self, out_channels: int = 64, out_strides: Sequence[int] = (8, 16, 32), frozen_stages: int = -1, **settings: Any
    ) -> None:
        super().__init__()
        if any(math.log2(stride) % 1 for stride in out_strides):
            raise ValueError(f"out_strides should be powers of 2, not {out_strides}")
        self.encoder = VimEncoder(**settings)
        self.out_channels = [out_channels] * len(out_strides)
        self.out_strides = list(out_strides)
        self.levels = nn.ModuleList(_level(self.encoder.width, out_channels, stride) for stride in out_strides)
        self.freeze(frozen_stages)

    def parts(self) -> list[list[nn.Module]]:
        return [[self.encoder.patches], *([layer] for layer in self.encoder.layers)]

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        # This margin centres a patch on each point of the stride-8 grid.
        _, features = self.encoder(F.pad(images, [(PATCH - STRIDE) // 2] * 4))
        return tuple(level(features) for level in self.levels)
