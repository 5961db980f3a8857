"""YOLOv9's backbone."""

from collections.abc import Sequence
from itertools import pairwise

from mmdet.registry import MODELS
from torch import Tensor, nn

from ..layers.gelan import ELAN, HALVINGS, conv_block
from .freezing import FreezableBackbone


@MODELS.register_module()
class GELAN(FreezableBackbone):
    """Gives the maps of `out_indices`, which have `out_channels` channels at `out_strides`.

    Args:
        in_channels: The image's bands.
        stages: For strides 4, 8, 16 and 32: the channels after halving, and the ELAN's output, middle and depth.
        halving: "AConv" or "ADown", for the stages after the first.
    """

    def __init__(
        self,
        in_channels: int,
        stages: Sequence[Sequence[int]],
        halving: str = "AConv",
        out_indices: Sequence[int] = (1, 2, 3),
        init_cfg: dict | None = None,
        frozen_stages: int = -1,
    ) -> None:
        super().__init__(init_cfg)
        self.out_indices = tuple(out_indices)
        self.halved_channels = [stages[index][0] for index in out_indices]
        self.out_channels = [stages[index][1] for index in out_indices]
        self.out_strides = [4 * 2**index for index in out_indices]
        first = stages[0][0]
        stem = nn.Sequential(conv_block(in_channels, first // 2, 3, 2), conv_block(first // 2, first, 3, 2))
        later = (HALVINGS[halving](before[1], after[0]) for before, after in pairwise(stages))
        self.halvings = nn.ModuleList([stem, *later])
        self.blocks = nn.ModuleList(ELAN(*stage) for stage in stages)
        self.freeze(frozen_stages)

    def parts(self) -> list[list[nn.Module]]:
        return [[self.halvings[0]], *map(list, zip(self.halvings, self.blocks, strict=True))]

    def forward(self, x: Tensor, hints: Sequence[Sequence[Tensor]] = ()) -> tuple[Tensor, ...]:
        """`hints` has, for each output, maps to add before its block. They are resized to fit."""
        maps = []
        hints_by_stage = dict(zip(self.out_indices, hints, strict=False))
        for index, (halving, block) in enumerate(zip(self.halvings, self.blocks, strict=True)):
            x = halving(x)
            for hint in hints_by_stage.get(index, ()):
                x = x + nn.functional.interpolate(hint, x.shape[2:])
            x = block(x)
            maps.append(x)
        return tuple(maps[index] for index in self.out_indices)
