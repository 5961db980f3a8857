"""RepVGG's convolution, which trains as two branches and runs as one."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import fuse_conv_bn_eval

from .conv import ConvNorm


class RepConv(nn.Module):
    """SiLU of a 3x3 and a 1x1 convolution, each with a batch norm. It loads weights from before or after `fold`."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.dense = ConvNorm(channels, channels, 3)
        self.pointwise: ConvNorm | None = ConvNorm(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return F.silu(self.dense(x) + self.pointwise(x) if self.pointwise else self.dense(x))

    @torch.no_grad()
    def fold(self) -> None:
        """Merge the 1x1 branch into the 3x3, in evaluation mode.

        The norm stays, with the statistics that the sum would have if the branches were independent, so that training
        can go on from folded weights.
        """
        if self.pointwise is None:
            return
        norm = self.dense.norm
        other = self.pointwise.norm
        dense, pointwise = (fuse_conv_bn_eval(each.conv, each.norm) for each in (self.dense, self.pointwise))
        assert dense.bias is not None and pointwise.bias is not None
        self.dense.conv.weight.copy_(dense.weight + F.pad(pointwise.weight, (1, 1, 1, 1)))
        variance = norm.weight.square() + other.weight.square()
        mean = norm.bias + other.bias
        statistics = dict(running_mean=mean - dense.bias - pointwise.bias, running_var=variance)
        norm.load_state_dict(norm.state_dict() | statistics | dict(weight=(variance + norm.eps).sqrt(), bias=mean))
        self.pointwise = None

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any, **kwargs: Any) -> None:
        if self.pointwise and f"{prefix}pointwise.conv.weight" not in state_dict:
            silent = {f"norm.{name}": torch.zeros_like(self.pointwise.norm.bias) for name in ("weight", "bias")}
            state_dict.update({f"{prefix}pointwise.{k}": x for k, x in (self.pointwise.state_dict() | silent).items()})
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)
