"""YOLOv9's programmable gradient information: a branch with a head of its own, which teaches any backbone."""

import copy
from collections.abc import Sequence
from typing import Any

from mmdet.registry import MODELS
from torch import Tensor, nn

from ..backbones.gelan import GELAN
from ..layers.rep import RepConv
from ..necks.gelan_pan import TopDownPath
from .single_stage import SmallObjectDetector


@MODELS.register_module()
class TopDownBranch(nn.Module):
    """A second top-down path over the backbone's maps, which have `in_channels`."""

    def __init__(self, in_channels: Sequence[int], depth: int) -> None:
        super().__init__()
        self.path = TopDownPath(in_channels, in_channels, depth)
        self.out_channels = list(in_channels)

    def forward(self, images: Tensor, maps: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.path(maps)


@MODELS.register_module()
class ReversibleBranch(nn.Module):
    """A second `GELAN` on the image. Each of the first backbone's maps is added to it at that level and all finer ones.

    The projections are YOLOv9's CBLinear, and the sums its CBFuse.
    """

    def __init__(self, in_channels: Sequence[int], backbone: dict) -> None:
        super().__init__()
        self.backbone = GELAN(**backbone)
        self.out_channels = self.backbone.out_channels
        widths = self.backbone.halved_channels
        if len(in_channels) != len(widths):
            raise ValueError(f"the branch has {len(widths)} levels, and in_channels has {len(in_channels)}")
        self.splits = [widths[: level + 1] for level in range(len(widths))]
        self.projections = nn.ModuleList(
            nn.Conv2d(channels, sum(split), 1) for channels, split in zip(in_channels, self.splits, strict=True)
        )

    def forward(self, images: Tensor, maps: Sequence[Tensor]) -> Sequence[Tensor]:
        parts = [conv(x).split(split, 1) for conv, x, split in zip(self.projections, maps, self.splits, strict=True)]
        return self.backbone(images, [[each[level] for each in parts[level:]] for level in range(len(parts))])


@MODELS.register_module()
class PGIDetector(SmallObjectDetector):
    """In training, the branch `auxiliary` feeds a copy of the head, whose losses count `auxiliary_weight`.

    It loads weights with or without the branch. Where they lack it, the branch starts anew.
    """

    def __init__(
        self, bbox_head: dict, auxiliary: dict | None = None, auxiliary_weight: float = 0.25, **settings: Any
    ) -> None:
        super().__init__(bbox_head=bbox_head, **settings)
        self.auxiliary_weight = auxiliary_weight
        self.auxiliary_branch: Any = None
        self.auxiliary_head: Any = None
        if auxiliary:
            self.auxiliary_branch = MODELS.build(auxiliary)
            head = copy.deepcopy(bbox_head)
            widths = self.auxiliary_branch.out_channels
            strides = [self.bbox_head.featmap_strides[0] * 2**level for level in range(len(widths))]
            head["head_module"].update(in_channels=widths, featmap_strides=strides, widen_factor=1)
            self.auxiliary_head = MODELS.build(head)

    def _maps_of_both_heads(self, images: Tensor) -> tuple[Tensor, ...]:
        maps = self.backbone(images)
        return *(self.neck(maps) if self.with_neck else maps), *self.auxiliary_branch(images, maps)

    def loss(self, batch_inputs: Tensor, batch_data_samples: Any) -> dict[str, Tensor]:
        if self.auxiliary_head is None:
            return super().loss(batch_inputs, batch_data_samples)
        maps = self.replayer(self._maps_of_both_heads, batch_inputs)
        levels = len(self.auxiliary_branch.out_channels)
        losses = self.bbox_head.loss(maps[:-levels], batch_data_samples)
        extra = self.auxiliary_head.loss(maps[-levels:], batch_data_samples)
        return losses | {f"auxiliary_{name}": self.auxiliary_weight * loss for name, loss in extra.items()}

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any) -> None:
        stored = [name for name in state_dict if name.startswith(f"{prefix}auxiliary_")]
        if not stored:
            state_dict.update({prefix + k: x for k, x in self.state_dict().items() if k.startswith("auxiliary_")})
        elif self.auxiliary_branch is None:
            for name in stored:
                del state_dict[name]
        super()._load_from_state_dict(state_dict, prefix, *args)


def without_training_parts(model: nn.Module, weights: dict | None = None) -> Any:
    """A copy of any model in evaluation mode that predicts the same, with no auxiliary branch and Rep blocks folded.

    `weights` take the place of its own.
    """
    model = copy.deepcopy(model).eval()
    if weights:
        model.load_state_dict(weights)
    if isinstance(model, PGIDetector):
        model.auxiliary_branch = model.auxiliary_head = None
    for module in list(model.modules()):
        if isinstance(module, RepConv):
            module.fold()
    return model
