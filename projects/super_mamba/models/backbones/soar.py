"""The fusion that SOAR proposes, in our own design: GELAN for local features, and Vision Mamba for global context."""

from collections.abc import Sequence
from typing import Any

from mmdet.registry import MODELS
from torch import Tensor, nn

from ..layers.bimamba import BiMamba
from .gelan import GELAN


class GlobalContext(nn.Module):
    """One bidirectional layer along the rows and one down the columns, so that near and far count alike on both axes.

    There is no position table: the convolutions already know the neighbourhood, and an object then looks the same in a
    training crop, a tile and a whole frame.
    """

    def __init__(self, channels: int, state_size: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(BiMamba(channels, state_size, expansion=1, depth=2) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        tokens = x.permute(0, 2, 3, 1)
        for layer in self.layers:
            tokens = layer(tokens.flatten(1, 2)).reshape(tokens.shape).transpose(1, 2)
        return tokens.contiguous().to(x.dtype).permute(0, 3, 1, 2)


@MODELS.register_module()
class SOARBackbone(GELAN):
    """A `GELAN` whose `context_stages` end in global context. By default, strides 16 and 32, where tokens are few."""

    def __init__(self, context_stages: Sequence[int] = (2, 3), state_size: int = 8, **settings: Any) -> None:
        super().__init__(**settings)
        for index in context_stages:
            context = GlobalContext(settings["stages"][index][1], state_size)
            self.blocks[index] = nn.Sequential(self.blocks[index], context)
        self.freeze(self.frozen_stages)
