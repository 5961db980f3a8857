"""Keeping a backbone's first stages as they are, for fine-tuning."""

from typing import Self

from mmengine.model import BaseModule
from torch import nn


class FreezableBackbone(BaseModule):
    """As in MMDetection, `frozen_stages` is -1 for none, 0 for the stem, and N for the stem and N stages."""

    frozen_stages = -1

    def parts(self) -> list[list[nn.Module]]:
        """The modules of the stem, and then those of each stage."""
        raise NotImplementedError

    def freeze(self, stages: int) -> None:
        if not -1 <= stages < len(self.parts()):
            raise ValueError(f"frozen_stages should be from -1 to {len(self.parts()) - 1}, not {stages}")
        self.frozen_stages = stages
        self.train(self.training)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for modules in self.parts()[: self.frozen_stages + 1]:
            for module in modules:
                module.eval().requires_grad_(False)  # its norms keep their statistics too
        return self
