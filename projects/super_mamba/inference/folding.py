"""Folding batch norms into the convolutions before them."""

from typing import Any

from mmcv.cnn import ConvModule
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from ..models.detectors.pgi import without_training_parts
from ..models.layers.conv import ConvNorm
from ..models.layers.rfaconv import RFAConv


def folded(model: nn.Module) -> Any:
    """A copy that predicts the same, with no training-only part and no batch norm after a convolution."""
    model = without_training_parts(model)
    for block in list(model.modules()):
        if isinstance(block, ConvNorm):
            block.conv, block.norm = fuse_conv_bn_eval(block.conv, block.norm), None
        elif isinstance(block, ConvModule) and isinstance(block.norm, nn.BatchNorm2d):
            block.conv, block.with_norm = fuse_conv_bn_eval(block.conv, block.norm), False
            delattr(block, block.norm_name)
            block.norm_name = None
        elif isinstance(block, RFAConv):
            block.fold_norm()
        elif hasattr(block, "inplace"):
            block.inplace = False  # a traced map is written once
    return model.requires_grad_(False)
