"""YOLOv8's head with half its convolutions, which at stride 8 are much of a small network's cost."""

import torch
from mmdet.registry import MODELS
from torch import nn

from ..layers.conv import ConvNorm
from .yolov8 import SmallObjectHeadModule


def _tower(in_channels: int, width: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(ConvNorm(in_channels, width, 3, activation=nn.SiLU), nn.Conv2d(width, outputs, 1))


@MODELS.register_module()
class SlimHeadModule(SmallObjectHeadModule):
    """Each tower is one 3x3 convolution and a projection."""

    def _init_layers(self) -> None:
        widths = self.in_channels[: self.num_levels]
        self.cls_preds = nn.ModuleList(_tower(x, max(x, self.num_classes), self.num_classes) for x in widths)
        self.reg_preds = nn.ModuleList(_tower(x, x, 4 * self.reg_max) for x in widths)
        self.register_buffer("proj", torch.arange(float(self.reg_max)), persistent=False)
