"""The layers of YOLOv9's head. Its loss is YOLOv8's."""

import torch
from mmdet.registry import MODELS
from torch import nn

from ..layers.gelan import conv_block
from .yolov8 import SmallObjectHeadModule


def _tower(in_channels: int, width: int, outputs: int, groups: int = 1) -> nn.Sequential:
    return nn.Sequential(
        conv_block(in_channels, width, 3),
        conv_block(width, width, 3, groups=groups),
        nn.Conv2d(width, outputs, 1, groups=groups),
    )


@MODELS.register_module()
class YOLOv9HeadModule(SmallObjectHeadModule):
    """After its first layer, the box tower has a group of channels for each side."""

    def _init_layers(self) -> None:
        finest = self.in_channels[0]
        bins = 4 * self.reg_max
        box_width = max(-(-finest // 16) * 4, bins)
        class_width = max(finest, min(2 * self.num_classes, 128))
        self.cls_preds = nn.ModuleList(_tower(width, class_width, self.num_classes) for width in self.in_channels)
        self.reg_preds = nn.ModuleList(_tower(width, box_width, bins, groups=4) for width in self.in_channels)
        self.register_buffer("proj", torch.arange(float(self.reg_max)), persistent=False)
