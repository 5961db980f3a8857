"""Vision Mamba's layer (Zhu et al., 2024). Tokens are [batch, length, channels]."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...ops import bidirectional_conv, bidirectional_scan
from .scan import ScanLayer

CONV_WIDTH = 4


class BiMamba(ScanLayer):
    """A residual layer with a causal convolution and a scan each way, whose mean is gated.

    `depth` is the number of layers in the stack, by whose root the output starts smaller.
    """

    def __init__(self, channels: int, state_size: int = 16, expansion: int = 2, depth: int = 1) -> None:
        inner = channels * expansion
        super().__init__(2, channels, inner, state_size)
        self.norm = nn.RMSNorm(channels, eps=1e-5)
        self.in_proj = nn.Linear(channels, 2 * inner, bias=False)
        self.conv_weight = nn.Parameter(torch.empty(2, inner, CONV_WIDTH).uniform_(-0.5, 0.5))
        self.conv_bias = nn.Parameter(torch.empty(2, inner).uniform_(-0.5, 0.5))
        self.control_projs = nn.ModuleList(nn.Linear(inner, sum(self.control_sizes), bias=False) for _ in range(2))
        self.out_proj = nn.Linear(inner, channels, bias=False)
        self.out_proj.weight.data /= depth**0.5

    def no_weight_decay(self) -> list[nn.Parameter]:
        return [*super().no_weight_decay(), self.conv_bias]

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.norm.weight.dtype)  # the residual stream stays float32 under autocast
        u, gate = self.in_proj(self.norm(x)).chunk(2, 2)
        ways = bidirectional_conv(u, self.conv_weight, self.conv_bias)
        controls = torch.stack([project(way) for project, way in zip(self.control_projs, ways, strict=True)], 2)
        y = bidirectional_scan(torch.stack(ways, 2), *self.scan_arguments(controls))
        return torch.add(x, self.out_proj(y * F.silu(gate)), alpha=0.5)
