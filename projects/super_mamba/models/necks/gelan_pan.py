"""YOLOv9's neck. Levels are listed finest first."""

from collections.abc import Sequence

import torch
from mmdet.registry import MODELS
from mmengine.model import BaseModule
from torch import Tensor, nn
from torch.nn import functional as F

from ..layers.gelan import ELAN, HALVINGS, SPPELAN


class TopDownPath(nn.Module):
    """Pooled context on the coarsest map, then an ELAN on each finer map beside the enlarged result so far."""

    def __init__(self, in_channels: Sequence[int], out_channels: Sequence[int], depth: int) -> None:
        super().__init__()
        self.context = SPPELAN(in_channels[-1], out_channels[-1])
        levels = zip(in_channels, out_channels, out_channels[1:], strict=False)
        self.blocks = nn.ModuleList(ELAN(above + own, width, width, depth) for own, width, above in levels)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        outputs = [self.context(maps[-1])]
        for block, x in reversed(list(zip(self.blocks, maps[:-1], strict=True))):
            outputs.insert(0, block(torch.cat([F.interpolate(outputs[0], x.shape[2:]), x], 1)))
        return outputs


@MODELS.register_module()
class GELANPAN(BaseModule):
    """A top-down path and a bottom-up one, which halves each level to `halved_channels` with "AConv" or "ADown"."""

    def __init__(
        self,
        in_channels: Sequence[int],
        out_channels: Sequence[int],
        halved_channels: Sequence[int],
        depth: int,
        halving: str = "AConv",
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.top_down = TopDownPath(in_channels, out_channels, depth)
        levels = list(zip(out_channels[:-1], halved_channels, out_channels[1:], strict=True))
        self.halvings = nn.ModuleList(HALVINGS[halving](below, halved) for below, halved, _ in levels)
        self.blocks = nn.ModuleList(ELAN(halved + width, width, width, depth) for _, halved, width in levels)

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        finest, *coarser = self.top_down(maps)
        outputs = [finest]
        for halving, block, x in zip(self.halvings, self.blocks, coarser, strict=True):
            outputs.append(block(torch.cat([halving(outputs[-1]), x], 1)))
        return tuple(outputs)
