"""YOLOv8's task-aligned assignment, in bounded memory and with a positive sample for every box."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from mmdet.registry import TASK_UTILS
from mmyolo.models.losses.iou_loss import bbox_overlaps
from torch import Tensor

from .probiou import along_axes, probiou

PAIRS_AT_ONCE = 2**22
# How many of the nearest points a box may take from, when other boxes have won all of its own.
SPARE_POINTS = 64


class Boxes(NamedTuple):
    """The labelled boxes of a whole batch."""

    corners: Tensor  # [boxes, 4]
    labels: Tensor
    images: Tensor
    rectangles: Tensor | None = None  # [boxes, 5], of oriented boxes, whose upright bounds are the `corners`

    def take(self, indices: Tensor) -> "Boxes":
        return Boxes(*(None if column is None else column[indices] for column in self))  # type: ignore[arg-type]


class Positives(NamedTuple):
    """One entry for each positive sample."""

    boxes: Tensor
    points: Tensor
    targets: Tensor  # the score to learn, from 0 to 1


def points_inside(boxes: Boxes, points: Tensor, least_side: Tensor | float = 0) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the indices of each box and of each point strictly inside it, a bounded number of boxes at a time.

    A side shorter than `least_side` is widened to it.
    """
    x = points[:, 0].contiguous()
    y = points[:, 1].contiguous()
    low, high = boxes.corners.chunk(2, 1)
    growth = (least_side - (high - low)).clamp(min=0) / 2
    corners = torch.cat([low - growth, high + growth], 1)
    count = max(PAIRS_AT_ONCE // len(points), 1)
    for start in range(0, len(corners), count):
        left, top, right, bottom = corners[start : start + count, :, None].unbind(1)
        box, point = ((x > left) & (x < right) & (y > top) & (y < bottom)).nonzero(as_tuple=True)
        box = box + start
        if boxes.rectangles is not None:
            centre_x, centre_y, width, height, angle = boxes.rectangles[box].unbind(1)
            along, across = along_axes(x[point] - centre_x, y[point] - centre_y, angle)
            is_inside = (2 * along.abs() < width.clamp(least_side)) & (2 * across.abs() < height.clamp(least_side))
            box = box[is_inside]
            point = point[is_inside]
        yield box, point


def _overlaps(predicted: Tensor, truth: Boxes) -> Tensor:
    """Give the CIoU of upright boxes, or the ProbIoU of oriented ones. Misses still rank by their nearness."""
    if truth.rectangles is None:
        ciou = bbox_overlaps(predicted, truth.corners, "ciou", "xyxy")
        return torch.maximum(ciou, 1e-3 * (ciou + 1.001))
    distances = (predicted[:, :2] - truth.rectangles[:, :2]).norm(dim=1)
    return torch.maximum(probiou(predicted, truth.rectangles), 1e-3 / (1 + distances))


def _best_in_groups(groups: Tensor, merit: Tensor, count: int = 1) -> Tensor:
    """The indices of each group's `count` entries of highest merit."""
    order = merit.argsort(descending=True, stable=True)
    sorted_groups, regrouping = groups[order].sort(stable=True)
    ranks = torch.arange(len(groups), device=groups.device) - torch.searchsorted(sorted_groups, sorted_groups)
    return order[regrouping][ranks < count]


@TASK_UTILS.register_module()
class SmallObjectAssigner:
    """Each box keeps the `topk` points inside it with the highest score ** alpha * overlap ** beta.

    Three things differ from YOLOv8, where a tiny or crowded box can end with nothing to learn from:

    - A side shorter than the finest stride is widened to it in the search for points.
    - A box that loses all its points to other boxes takes the nearest one that is not another box's best.
    - A box's best point has a target of at least `least_target`, even if its prediction misses the box.
    """

    def __init__(self, topk: int = 10, alpha: float = 0.5, beta: float = 6.0, least_target: float = 0.1) -> None:
        self.topk = topk
        self.alpha = alpha
        self.beta = beta
        self.least_target = least_target

    @torch.no_grad()
    def __call__(
        self, decode: Callable[[Tensor, Tensor], Tensor], logits: Tensor, points: Tensor, strides: Tensor, truth: Boxes
    ) -> Positives:
        """`decode(images, points)` gives predicted boxes, and `logits` is [batch, points, classes].

        There must be at least one box.
        """

        def judge(box: Tensor, point: Tensor) -> tuple[Tensor, Tensor]:
            """The overlap, and the log of the alignment, which would itself underflow early in training."""
            image = truth.images[box]
            overlap = _overlaps(decode(image, point), truth.take(box)).nan_to_num(1e-6)
            log_score = torch.nn.functional.logsigmoid(logits[image, point, truth.labels[box]])
            return overlap, self.alpha * log_score + self.beta * overlap.log()

        low, high = truth.corners.chunk(2, 1)
        centres = (low + high) / 2
        picks = []
        for box, point in points_inside(truth, points, strides.min() * 1.001):
            overlap, alignment = judge(box, point)
            best = _best_in_groups(box, alignment, self.topk)
            picks.append([x[best] for x in (box, point, overlap, alignment)])
        box, point, overlap, alignment = map(torch.cat, zip(*picks, strict=True))
        won = _best_in_groups(truth.images[box] * len(points) + point, overlap)
        box, point, overlap, alignment = (x[won] for x in (box, point, overlap, alignment))

        leaders = _best_in_groups(box, alignment)
        if len(leaders) < len(centres):
            box, point = _share_points(box, point, leaders, centres, truth.images, points, len(logits))
            overlap, alignment = judge(box, point)

        def highest(values: Tensor) -> Tensor:
            return values.new_zeros(len(centres)).scatter_reduce(0, box, values, "amax", include_self=False)[box]

        return Positives(box, point, (alignment - highest(alignment)).exp() * highest(overlap).clamp(self.least_target))


def _share_points(
    box: Tensor, point: Tensor, leaders: Tensor, centres: Tensor, images: Tensor, points: Tensor, batch: int
) -> tuple[Tensor, Tensor]:
    """The pairs of box and point again, after each box that has none takes the nearest that is no box's best."""
    owners = box.new_full((batch * len(points),), -1)
    slots = images[box] * len(points) + point
    owners[slots] = box
    reserved = torch.zeros_like(owners, dtype=torch.bool)
    reserved[slots[leaders]] = True
    waiting = (torch.bincount(box, minlength=len(centres)) == 0).nonzero()[:, 0]
    groups = centres[waiting].split(max(PAIRS_AT_ONCE // len(points), 1))
    spare = min(SPARE_POINTS, len(points))
    nearest = torch.cat([torch.cdist(group, points).topk(spare, largest=False).indices for group in groups])
    choices = images[waiting, None] * len(points) + nearest
    while True:
        any_free, first_free = (~reserved[choices]).max(1)
        waiting = waiting[any_free]
        choices = choices[any_free]
        first_free = first_free[any_free]
        if not len(waiting):
            break
        wanted = choices.gather(1, first_free[:, None])[:, 0]
        winners = _best_in_groups(wanted, first_free)  # the box that has had to look furthest goes first
        owners[wanted[winners]] = waiting[winners]
        reserved[wanted[winners]] = True
        still_waiting = owners[wanted] != waiting
        waiting = waiting[still_waiting]
        choices = choices[still_waiting]
    slots = (owners >= 0).nonzero()[:, 0]
    return owners[slots], slots % len(points)
