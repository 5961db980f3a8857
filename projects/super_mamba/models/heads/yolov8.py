"""MMYOLO's YOLOv8 head, with a loss that suits tiny and crowded objects, and boxes that stay float32."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.registry import MODELS, TASK_UTILS
from mmdet.utils import reduce_mean
from mmengine.structures import InstanceData
from mmyolo.models.dense_heads import YOLOv8Head, YOLOv8HeadModule
from torch import Tensor, nn

from ...errors import InputError
from ...ops.norms import norm_and_activate
from ...structures.box_coding import decode_boxes, expected_distances
from ...structures.mmdetection import from_instance_data
from ...structures.overlap import vote
from ...structures.rectangles import to_rectangles
from ..layers.conv import is_plain_conv_module
from .assigner import Boxes, points_inside
from .probiou import LEAST_SIDE


def by_point(maps: Sequence[Tensor]) -> Tensor:
    """Join the levels' maps into [batch, points, channels]."""
    return torch.cat([x.permute(0, 2, 3, 1).flatten(1, 2) for x in maps], 1)


def point_grid(head: Any, maps: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Give the pixel [points, 2], or the anchor box, that each point of the maps stands for, and its stride."""
    grids = head.prior_generator.grid_priors([x.shape[2:] for x in maps], device=maps[0].device)
    strides = [torch.full_like(grid[:, :1], stride) for grid, stride in zip(grids, head.featmap_strides, strict=True)]
    return torch.cat(grids), torch.cat(strides)


def _run_tower(tower: Any, x: Tensor) -> Tensor:
    for layer in tower:
        fusable = is_plain_conv_module(layer) and layer.with_activation
        x = norm_and_activate(layer.conv(x), layer.norm, layer.activate) if fusable else layer(x)
    return x


def _boxes(labelled: Tensor | Sequence[InstanceData], is_oriented: bool) -> Boxes:
    """Gather a batch's boxes, from each image's instances or from MMYOLO's rows of image, label and corners."""
    if isinstance(labelled, Tensor):
        images = labelled[:, 0].long()
        labels = labelled[:, 1].long()
        corners = labelled[:, 2:]
    else:
        labels = torch.cat([image.labels for image in labelled])
        images = torch.arange(len(labelled)).repeat_interleave(torch.tensor([len(image) for image in labelled]))
        images = images.to(labels.device)
        corners = torch.cat([image.bboxes for image in labelled]).float()
    if corners.shape[1] != (8 if is_oriented else 4):
        raise InputError("An OrientedHead needs LoadOrientedAnnotations in the pipeline, and no other head takes it.")
    if not is_oriented:
        return Boxes(corners, labels, images)
    quads = corners.reshape(-1, 4, 2)
    rectangles = corners.new_tensor(to_rectangles(quads.cpu().double().numpy()))
    rectangles[:, 2:4].clamp_(min=LEAST_SIDE)
    return Boxes(torch.cat([quads.amin(1), quads.amax(1)], 1), labels, images, rectangles)


@MODELS.register_module()
class SmallObjectHeadModule(YOLOv8HeadModule):
    """Gives each level's class logits, and the distances to the four sides or, in training, their distributions.

    With `oriented`, each side's distribution is followed by one number of `OrientedHead`'s code for the shape.
    """

    def __init__(self, *args: Any, oriented: bool = False, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.oriented = oriented
        self.side_outputs = self.reg_max + oriented
        for tower in self.reg_preds if oriented else ():
            tower[-1] = nn.Conv2d(tower[-1].in_channels, 4 * self.side_outputs, 1, groups=tower[-1].groups)

    def init_weights(self) -> None:
        super().init_weights()
        for tower in self.reg_preds:
            bias = tower[-1].bias.data
            # Start from boxes three strides wide. YOLOv8's flat start, at 15, overlaps a small object too little.
            self.distributions(bias).copy_(-0.5 * self.proj)
            if self.oriented:
                self.shape_codes(bias).copy_(torch.tensor([0, 0, 1, 0]))  # an upright square

    def run_towers(self, maps: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        """Give each level's class logits, and its logits for the distributions of the four distances."""
        maps = maps[: self.num_levels]  # a neck may give coarser ones than the objects need
        logits = [_run_tower(tower, x).float() for tower, x in zip(self.cls_preds, maps, strict=True)]
        sides = [_run_tower(tower, x) for tower, x in zip(self.reg_preds, maps, strict=True)]
        return logits, sides

    def forward(self, maps: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        logits, sides = self.run_towers(maps)
        if self.training or self.oriented:  # the head decodes these itself, and in training only inside objects
            return logits, sides
        return logits, [self.expected_distances(x.float().permute(0, 2, 3, 1)).permute(0, 3, 1, 2) for x in sides]

    def _by_side(self, sides: Tensor) -> Tensor:
        return sides.reshape(*sides.shape[:-1], 4, self.side_outputs)

    def distributions(self, sides: Tensor) -> Tensor:
        """Give the logits [..., 4, reg_max] of the four distances, from the box tower's output."""
        return self._by_side(sides)[..., : self.reg_max] if self.oriented else self._by_side(sides)

    def shape_codes(self, sides: Tensor) -> Tensor:
        return self._by_side(sides)[..., self.reg_max]

    def expected_distances(self, sides: Tensor) -> Tensor:
        """Give the distances [..., 4], in strides."""
        return expected_distances(self.distributions(sides))


@MODELS.register_module()
class SmallObjectHead(YOLOv8Head):
    """The levels are `head_module.featmap_strides`. Points in an ignored region are taught nothing about its class."""

    is_oriented = False

    def __init__(self, head_module: dict, **settings: Any) -> None:
        points = dict(type="mmdet.MlvlPointGenerator", offset=0.5, strides=head_module["featmap_strides"])
        super().__init__(head_module, points, dict(type="mmyolo.DistancePointBBoxCoder"), **settings)

    def special_init(self) -> None:
        if self.train_cfg:
            self.assigner = TASK_UTILS.build(self.train_cfg["assigner"])

    def decode(self, sides: Tensor, points: Tensor, strides: Tensor) -> Tensor:
        """Turn the box tower's output at `points` [..., 2] with `strides` [..., 1] into corners, or rectangles."""
        return decode_boxes(sides.float(), points, strides, self.head_module.reg_max)

    def _bbox_post_process(self, results: InstanceData, cfg: Any, *args: Any, **kwargs: Any) -> InstanceData:
        """Add box voting to MMDetection's NMS, so that its own loops honour `vote_iou` too."""
        kept = super()._bbox_post_process(results, cfg, *args, **kwargs)
        if cfg.get("vote_iou"):
            voted = vote(from_instance_data(kept), from_instance_data(results), cfg["vote_iou"])
            kept.bboxes = kept.bboxes.new_tensor(voted.boxes)
        return kept

    def loss(self, x: Sequence[Tensor], batch_data_samples: list | dict) -> dict[str, Tensor]:
        if isinstance(batch_data_samples, list):
            return super().loss(x, batch_data_samples)
        logits, sides = self(x)
        truth = batch_data_samples["bboxes_labels"]
        return self.loss_by_feat(logits, sides, truth, [], batch_data_samples.get("ignored"))

    def loss_by_feat(
        self,
        cls_scores: Sequence[Tensor],
        bbox_dist_preds: Sequence[Tensor],
        batch_gt_instances: Tensor | Sequence[InstanceData],
        batch_img_metas: Sequence[dict],
        batch_gt_instances_ignore: Tensor | Sequence[InstanceData | None] | None = None,
    ) -> dict[str, Tensor]:
        logits = by_point(cls_scores)
        sides = by_point(bbox_dist_preds)
        points, strides = point_grid(self, cls_scores)
        targets = torch.zeros_like(logits)
        weights = torch.ones_like(logits)
        if (
            batch_gt_instances_ignore is not None
            and len(batch_gt_instances_ignore)
            and batch_gt_instances_ignore[0] is not None
        ):
            ignored = _boxes(batch_gt_instances_ignore, self.is_oriented)
            for box, point in points_inside(ignored, points):
                weights[ignored.images[box], point, ignored.labels[box]] = 0

        def decode(image: Tensor, point: Tensor) -> Tensor:
            return self.decode(sides[image, point], points[point], strides[point])

        truth = _boxes(batch_gt_instances, self.is_oriented)
        if len(truth.labels):
            box, point, target = self.assigner(decode, logits, points, strides, truth)
        else:  # the box losses are then sums of nothing, which still give every parameter a gradient
            box = point = truth.labels
            target = logits.new_zeros(0)
        image = truth.images[box]
        targets[image, point, truth.labels[box]] = target
        weights[image, point] = 1
        losses = dict(loss_cls=(self.loss_cls(logits, targets) * weights).sum())
        losses |= self.box_losses(sides[image, point].float(), points[point], strides[point], truth.take(box), target)
        # Over all processes, or one whose crops are empty would outweigh the rest.
        scale = len(logits) / reduce_mean(targets.sum()).clamp(min=1)
        return {name: loss * scale for name, loss in losses.items()}

    def box_losses(
        self, sides: Tensor, points: Tensor, strides: Tensor, truth: Boxes, weights: Tensor
    ) -> dict[str, Tensor]:
        """Give the summed losses of the positive samples. Each argument has a row for each."""
        module = self.head_module
        corners = (truth.corners - points.repeat(1, 2)) / strides  # measured from the sample's own point
        outward = corners.new_tensor([-1, -1, 1, 1])
        loss_bbox = self.loss_bbox(module.expected_distances(sides) * outward, corners, weight=weights[:, None])
        distances = (corners * outward).clamp(0, module.reg_max - 1.01).flatten()
        logits = module.distributions(sides).flatten(0, 1)
        return dict(loss_bbox=loss_bbox, loss_dfl=self.loss_dfl(logits, distances, weight=weights.repeat_interleave(4)))
