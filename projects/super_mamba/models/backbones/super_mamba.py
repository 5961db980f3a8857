"""Super Mamba's backbone: an RFAConv stem, then four stages of VSS blocks behind spatial or channel attention."""

from collections.abc import Sequence

import torch
from mmdet.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

from ..layers.attention import SpatialAttention, SqueezeExcitation
from ..layers.conv import ConvNorm, LocalResidual
from ..layers.rfaconv import RFAConv
from ..layers.vss import VSSBlock
from .freezing import FreezableBackbone


def _downsample(in_channels: int, out_channels: int, rfaconv: bool = False) -> nn.Module:
    if rfaconv:
        return RFAConv(in_channels, out_channels, 3, stride=2)
    return ConvNorm(in_channels, out_channels, 3, stride=2, activation=nn.SiLU)


class Stem(nn.Module):
    """Eq. 7: two strided convolutions, optionally multiplied by the input, pooled and projected to their shape."""

    def __init__(self, in_channels: int, middle: int, out_channels: int, rfaconv: bool, input_gate: bool) -> None:
        super().__init__()
        self.convs = nn.Sequential(
            _downsample(in_channels, middle, rfaconv), _downsample(middle, out_channels, rfaconv)
        )
        self.gate = nn.Linear(in_channels, out_channels) if input_gate else None
        if self.gate:
            nn.init.zeros_(self.gate.weight)
            nn.init.ones_(self.gate.bias)

    def forward(self, image: Tensor) -> Tensor:
        x = self.convs(image).contiguous(memory_format=torch.channels_last)
        if self.gate is None:
            return x
        pooled = F.avg_pool2d(image, 4, ceil_mode=True)
        return x * self.gate(pooled.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Stage(nn.Module):
    def __init__(self, entry: nn.Module, attention: nn.Module, blocks: Sequence[nn.Module]) -> None:
        super().__init__()
        self.entry = entry
        self.attention = attention
        self.blocks = nn.Sequential(*blocks)

    def forward(self, x: Tensor) -> Tensor:
        # The memory is channels-last throughout, so these permutations copy nothing.
        return self.blocks(self.attention(self.entry(x).permute(0, 2, 3, 1))).permute(0, 3, 1, 2)


@MODELS.register_module()
class SuperMamba(FreezableBackbone):
    """Gives the maps of `out_indices`, which have `out_channels` channels at `out_strides`.

    Args:
        in_channels: The image's bands.
        stem_width: Channels between the stem's two convolutions.
        widths, depths: Each stage's channels and number of VSS blocks. The strides are 4, 8, 16 and 32.
        block: Arguments for every `VSSBlock`.
        local_indices: The stages that begin with a `LocalResidual`, listed once for each. The VSS blocks' own
            convolutions are depthwise, and learn shapes slowly.
        rfaconv: RFAConv in the stem, or else plain convolutions.
        input_gate: Multiply the stem's output by the input.
        sam: Spatial attention in stages 1 and 2, with a kernel of `sam_kernel`.
        se: Channel attention in stages 3 and 4, narrowed by `se_ratio`.
    """

    def __init__(
        self,
        in_channels: int = 3,
        stem_width: int = 8,
        widths: Sequence[int] = (32, 64, 128, 256),
        depths: Sequence[int] = (1, 1, 1, 1),
        out_indices: Sequence[int] = (1, 2, 3),
        block: dict | None = None,
        local_indices: Sequence[int] = (),
        rfaconv: bool = True,
        input_gate: bool = True,
        sam: bool = True,
        sam_kernel: int = 1,
        se: bool = True,
        se_ratio: int = 16,
        init_cfg: dict | None = None,
        frozen_stages: int = -1,
    ) -> None:
        super().__init__(init_cfg)
        self.out_indices = tuple(out_indices)
        self.out_channels = [widths[index] for index in out_indices]
        self.out_strides = [4 * 2**index for index in out_indices]
        self.stages = nn.ModuleList()
        for index, (width, depth) in enumerate(zip(widths, depths, strict=True)):
            if index == 0:
                entry: nn.Module = Stem(in_channels, stem_width, width, rfaconv, input_gate)
            else:
                entry = _downsample(widths[index - 1], width)
            if index in local_indices:
                entry = nn.Sequential(entry, *(LocalResidual(width) for stage in local_indices if stage == index))
            if index < 2:
                attention: nn.Module = SpatialAttention(sam_kernel) if sam else nn.Identity()
            else:
                attention = SqueezeExcitation(width, se_ratio) if se else nn.Identity()
            self.stages.append(Stage(entry, attention, [VSSBlock(width, **(block or {})) for _ in range(depth)]))
        self.freeze(frozen_stages)

    def parts(self) -> list[list[nn.Module]]:
        return [[self.stages[0].get_submodule("entry")], *([stage] for stage in self.stages)]

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        maps = []
        for stage in self.stages:
            x = stage(x)
            maps.append(x)
        return tuple(maps[index] for index in self.out_indices)
