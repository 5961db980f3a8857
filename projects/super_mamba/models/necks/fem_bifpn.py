"""Super Mamba's neck: FEM on each backbone map, then EfficientDet's bidirectional feature pyramid."""

from collections.abc import Sequence

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn import functional as F

from ..layers.conv import ConvNorm
from ..layers.fem import FEM


class FusionNode(nn.Module):
    """A learned weighted mean of maps, then SiLU and a convolution, which is depthwise-separable unless `dense`."""

    def __init__(self, inputs: int, channels: int, dense: bool = False) -> None:
        super().__init__()
        self.shares = nn.Parameter(torch.ones(inputs))
        self.depthwise = nn.Identity() if dense else nn.Conv2d(channels, channels, 3, 1, 1, groups=channels, bias=False)
        self.pointwise = ConvNorm(channels, channels, 3 if dense else 1)

    def forward(self, *maps: Tensor) -> Tensor:
        shares = F.relu(self.shares)
        first, *others = (share * x for share, x in zip((shares / (shares.sum() + 1e-4)).unbind(), maps, strict=True))
        return self.pointwise(self.depthwise(F.silu(sum(others, first))))


class BiFPNLayer(nn.Module):
    """One pass from the coarsest level to the finest, and one back. Levels are listed finest first."""

    def __init__(self, levels: int, channels: int, dense: bool = False) -> None:
        super().__init__()
        self.top_down = nn.ModuleList(FusionNode(2, channels, dense) for _ in range(levels - 1))
        self.bottom_up = nn.ModuleList(
            FusionNode(3 if level < levels - 1 else 2, channels, dense) for level in range(1, levels)
        )

    def forward(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        maps = list(inputs)
        for level in reversed(range(len(maps) - 1)):
            maps[level] = self.top_down[level](maps[level], F.interpolate(maps[level + 1], maps[level].shape[2:]))
        for level in range(1, len(maps)):
            skip = [inputs[level]] if level < len(maps) - 1 else []
            maps[level] = self.bottom_up[level - 1](*skip, maps[level], F.max_pool2d(maps[level - 1], 3, 2, 1))
        return maps


@MODELS.register_module()
class FEMBiFPN(BaseModule):
    """Gives one map of `out_channels` for each input. Without `fem`, a 1x1 convolution brings each to that width."""

    def __init__(
        self,
        in_channels: Sequence[int],
        out_channels: int,
        repeats: int = 1,
        fem: bool = True,
        dense: bool = False,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.laterals = nn.ModuleList((FEM if fem else ConvNorm)(channels, out_channels) for channels in in_channels)
        self.layers = nn.Sequential(*(BiFPNLayer(len(in_channels), out_channels, dense) for _ in range(repeats)))

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(self.layers([lateral(x) for lateral, x in zip(self.laterals, maps, strict=True)]))
