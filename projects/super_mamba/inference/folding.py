"""Folding batch norms into the convolutions before them."""

from typing import Any

from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

from ..models.detectors.pgi import without_training_parts
from ..models.layers.conv import ConvNorm, is_plain_conv_module
from ..models.layers.rfaconv import RFAConv


def folded(model: nn.Module) -> Any:
    """Give a copy that predicts the same, with no training-only part, and norms merged wherever that is exact."""
    model = without_training_parts(model)
    block: Any
    for block in list(model.modules()):
        if isinstance(block, ConvNorm):
            block.conv = fuse_conv_bn_eval(block.conv, block.norm)
            block.norm = None
        elif is_plain_conv_module(block):
            block.conv = fuse_conv_bn_eval(block.conv, block.norm)
            block.with_norm = False
            delattr(block, block.norm_name)
            block.norm_name = None
        elif isinstance(block, RFAConv):
            block.fold_norm()
        elif hasattr(block, "inplace"):
            block.inplace = False  # a traced map is written once
    return model.requires_grad_(False)
