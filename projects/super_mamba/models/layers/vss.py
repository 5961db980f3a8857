"""The visual state space block and its SS2D. Both take channels-last maps, [batch, height, width, channels]."""

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from ...ops import cross_scan
from ...ops.norms import layer_norm
from .scan import ScanLayer

DIRECTIONS = 4
# A memory of 1 to 10 pixels, which is a small object's size. A short run hardly moves the steps from where they start.
FIRST_STEPS = (0.1, 1.0)


class NormLinear(nn.Linear):
    """Layer norm, then a linear layer, whose weight and bias do the work of the norm's own scale and shift."""

    def forward(self, x: Tensor) -> Tensor:
        x = layer_norm(x, self.in_features)
        return super().forward(x.to(x.dtype if torch.is_autocast_enabled(x.device.type) else self.weight.dtype))


@MODELS.register_module()
class SS2D(ScanLayer):
    """VMamba's 2-D selective scan: four directions, each with its own step, B, C, A and D. It normalises its input."""

    def __init__(self, channels: int, state_size: int = 1, expansion: float = 1.0) -> None:
        inner = int(channels * expansion)
        super().__init__(DIRECTIONS, channels, inner, state_size, FIRST_STEPS)
        self.in_proj = NormLinear(channels, inner)
        self.conv = nn.Conv2d(inner, inner, 3, padding=1, groups=inner, bias=False)
        self.control_proj = nn.Linear(inner, DIRECTIONS * sum(self.control_sizes), bias=False)
        self.out_proj = NormLinear(inner, channels)

    def forward(self, x: Tensor) -> Tensor:
        u = F.silu(self.conv(self.in_proj(x).permute(0, 3, 1, 2))).permute(0, 2, 3, 1)
        # The projection is the same at every pixel, so it needs no reordering for any direction.
        y = cross_scan(u, *self.scan_arguments(self.control_proj(u).view(*u.shape[:3], DIRECTIONS, -1)))
        return self.out_proj(y)  # under float16, y is float32, and may fit float16 only once it is normalised


@MODELS.register_module()
class VSSBlock(nn.Module):
    """SS2D and a feed-forward network.

    With `gated`, they join as in Super Mamba's Eqs. 14-17: the scan's output is concatenated with its input, multiplied
    by a feed-forward network of itself, and projected back. Without, each is a residual branch, as in VMamba.
    """

    def __init__(
        self, channels: int, state_size: int = 1, expansion: float = 1.0, ffn_ratio: float = 2.0, gated: bool = True
    ) -> None:
        super().__init__()
        joined = 2 * channels if gated else channels
        hidden = int(channels * ffn_ratio)
        self.scan = SS2D(channels, state_size, expansion)
        self.ffn = nn.Sequential(NormLinear(joined, hidden), nn.GELU(), nn.Linear(hidden, joined))
        self.merge = nn.Linear(joined, channels) if gated else None
        if gated:
            nn.init.ones_(self.ffn[-1].get_parameter("bias"))  # start with the gate open

    def forward(self, x: Tensor) -> Tensor:
        scanned = self.scan(x)
        if self.merge is None:
            x = x + scanned
            return x + self.ffn(x)
        joined = torch.cat([scanned, x], 3)
        return self.merge(joined * self.ffn(joined))
