"""A small feature pyramid, with one pass from the coarsest level to the finest."""

from collections.abc import Sequence

from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn import functional as F

from ..layers.conv import ConvNorm, LocalResidual


@MODELS.register_module()
class TopDownNeck(BaseModule):
    """Gives a map of `out_channels` for each input: its sum with the next coarser output, through a residual block."""

    def __init__(self, in_channels: Sequence[int], out_channels: int, init_cfg: dict | None = None) -> None:
        super().__init__(init_cfg)
        self.laterals = nn.ModuleList(
            nn.Identity() if channels == out_channels else ConvNorm(channels, out_channels) for channels in in_channels
        )
        self.blocks = nn.ModuleList(LocalResidual(out_channels) for _ in in_channels[1:])

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        maps = [lateral(x) for lateral, x in zip(self.laterals, inputs, strict=True)]
        for level in reversed(range(len(self.blocks))):
            maps[level] = self.blocks[level](maps[level] + F.interpolate(maps[level + 1], maps[level].shape[2:]))
        return tuple(maps)
