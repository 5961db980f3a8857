"""MMYOLO's YOLOv8 head, with a loss that suits tiny and crowded objects, and boxes that stay float32."""

from collections.abc import Sequence
from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmdet.registry import MODELS, TASK_UTILS
from mmdet.structures.bbox import distance2bbox
from mmdet.utils import reduce_mean
from mmengine.structures import InstanceData
from mmyolo.models.dense_heads import YOLOv8Head, YOLOv8HeadModule
from torch import Tensor, nn

from ...ops.norms import norm_and_activate
from .assigner import Boxes, points_inside


def _by_point(maps: Sequence[Tensor]) -> Tensor:
    """[batch, points of all levels, channels]"""
    return torch.cat([x.permute(0, 2, 3, 1).flatten(1, 2) for x in maps], 1)


def _run_tower(tower: Any, x: Tensor) -> Tensor:
    for layer in tower:
        fusable = isinstance(layer, ConvModule) and layer.with_activation
        x = norm_and_activate(layer.conv(x), layer.norm, layer.activate) if fusable else layer(x)
    return x


def _boxes(rows: Tensor | Sequence[InstanceData]) -> Boxes:
    """From rows of image, label and corners, or from each image's instances."""
    if isinstance(rows, Tensor):
        return Boxes(rows[:, 2:], rows[:, 1].long(), rows[:, 0].long())
    labels = torch.cat([each.labels for each in rows])
    images = torch.arange(len(rows)).repeat_interleave(torch.tensor([len(each) for each in rows]))
    return Boxes(torch.cat([each.bboxes for each in rows]).float(), labels, images.to(labels.device))


@MODELS.register_module()
class SmallObjectHeadModule(YOLOv8HeadModule):
    """Gives each level's class logits, and the distances to the four sides or, in training, their distributions."""

    def init_weights(self) -> None:
        super().init_weights()
        # Start from boxes three strides wide. YOLOv8's flat start, at 15, overlaps a small object too little to learn.
        for tower in self.reg_preds:
            tower[-1].bias.data.copy_(-0.5 * self.proj.repeat(4))

    def forward_single(self, x: Tensor, cls_pred: nn.Module, reg_pred: nn.Module) -> tuple[Tensor, ...]:
        logits, sides = _run_tower(cls_pred, x).float(), _run_tower(reg_pred, x)
        if self.training:  # the loss decodes only the points inside objects
            return logits, sides
        return logits, self.expected_distances(sides.float().permute(0, 2, 3, 1)).permute(0, 3, 1, 2)

    def expected_distances(self, sides: Tensor) -> Tensor:
        """[..., 4 * reg_max] to [..., 4], in strides. A matrix product here would be rounded by autocast."""
        return (sides.reshape(*sides.shape[:-1], 4, self.reg_max).softmax(-1) * self.proj).sum(-1)


@MODELS.register_module()
class SmallObjectHead(YOLOv8Head):
    """The levels are `head_module.featmap_strides`. Points in an ignored region are taught nothing about its class."""

    def __init__(self, head_module: dict, **settings: Any) -> None:
        points = dict(type="mmdet.MlvlPointGenerator", offset=0.5, strides=head_module["featmap_strides"])
        super().__init__(head_module, points, dict(type="mmyolo.DistancePointBBoxCoder"), **settings)

    def special_init(self) -> None:
        if self.train_cfg:
            self.assigner = TASK_UTILS.build(self.train_cfg["assigner"])

    def loss(self, x: Sequence[Tensor], batch_data_samples: list | dict) -> dict[str, Tensor]:
        if isinstance(batch_data_samples, list):
            return super().loss(x, batch_data_samples)
        truth, ignored = batch_data_samples["bboxes_labels"], batch_data_samples.get("ignored")
        logits, sides = self(x)
        return self.loss_by_feat(logits, sides, truth, [], ignored)

    def loss_by_feat(
        self,
        cls_scores: Sequence[Tensor],
        bbox_dist_preds: Sequence[Tensor],
        batch_gt_instances: Tensor | Sequence[InstanceData],
        batch_img_metas: Sequence[dict],
        batch_gt_instances_ignore: Tensor | Sequence[InstanceData | None] | None = None,
    ) -> dict[str, Tensor]:
        logits, sides = _by_point(cls_scores), _by_point(bbox_dist_preds)
        grids = self.prior_generator.grid_priors(
            [x.shape[2:] for x in cls_scores], device=logits.device, with_stride=True
        )
        points, strides = torch.cat(grids)[:, :3].split([2, 1], 1)
        targets, weights = torch.zeros_like(logits), torch.ones_like(logits)
        if (
            batch_gt_instances_ignore is not None
            and len(batch_gt_instances_ignore)
            and batch_gt_instances_ignore[0] is not None
        ):
            ignored = _boxes(batch_gt_instances_ignore)
            for box, point in points_inside(ignored.corners, points):
                weights[ignored.images[box], point, ignored.labels[box]] = 0

        def decode(image: Tensor, point: Tensor) -> Tensor:
            distances = self.head_module.expected_distances(sides[image, point].float())
            return distance2bbox(points[point], distances * strides[point])

        truth = _boxes(batch_gt_instances)
        if len(truth.labels):
            box, point, target = self.assigner(decode, logits, points, strides, truth)
            image = truth.images[box]
            targets[image, point, truth.labels[box]] = target
            weights[image, point] = 1
            # Positives are measured from their own point, in strides.
            corners = (truth.corners[box] - points[point].repeat(1, 2)) / strides[point]
            loss_bbox, loss_dfl = self._box_losses(sides[image, point].float(), corners, target[:, None])
        else:
            loss_bbox = loss_dfl = sides[:, 0].float().sum() * 0  # every parameter needs a gradient, in every process
        # Over all processes, or one whose crops are empty would outweigh the rest.
        scale = len(logits) / reduce_mean(targets.sum()).clamp(min=1)
        loss_cls = (self.loss_cls(logits, targets) * weights).sum()
        return dict(loss_cls=loss_cls * scale, loss_bbox=loss_bbox * scale, loss_dfl=loss_dfl * scale)

    def _box_losses(self, sides: Tensor, corners: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        bins, outward = self.head_module.reg_max, corners.new_tensor([-1, -1, 1, 1])
        loss_bbox = self.loss_bbox(self.head_module.expected_distances(sides) * outward, corners, weight=weight)
        distances = (corners * outward).clamp(0, bins - 1.01)
        loss_dfl = self.loss_dfl(sides.view(-1, bins), distances.flatten(), weight=weight.expand(-1, 4).flatten())
        return loss_bbox, loss_dfl
