import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from mmdet.models.task_modules import MlvlPointGenerator
from mmyolo.models.task_modules import BatchTaskAlignedAssigner
from torch.utils._python_dispatch import TorchDispatchMode

from super_mamba.models.heads.assigner import Boxes, SmallObjectAssigner


def head_outputs(size, batch=1):
    strides = [8, 16, 32]
    grids = MlvlPointGenerator(strides).grid_priors(
        [(size // s, size // s) for s in strides], device="cpu", with_stride=True
    )
    points, strides = torch.cat(grids)[:, :3].split([2, 1], 1)
    reach = 6 + 14 * torch.rand(batch, len(points), 4)
    predicted = torch.cat([points - reach[..., :2], points + reach[..., 2:]], 2)
    return lambda image, point: predicted[image, point], torch.randn(batch, len(points), 3), points, strides


def random_boxes(count, size, sides, batch=1):
    extents = torch.empty(count, 2).uniform_(*sides)
    low = torch.rand(count, 2) * (size - extents)
    return Boxes(torch.cat([low, low + extents], 1), torch.randint(3, (count,)), torch.randint(batch, (count,)))


def assert_every_box_learns(positives, truth):
    best = torch.zeros(len(truth.labels)).scatter_reduce(0, positives.boxes, positives.targets, "amax")
    assert best.min() >= 0.1
    assert best.max() <= 1
    slots = list(zip(truth.images[positives.boxes].tolist(), positives.points.tolist(), strict=True))
    assert len(set(slots)) == len(slots)


def test_equals_mmyolo_on_ordinary_boxes():
    torch.manual_seed(0)
    decode, logits, points, strides = head_outputs(128)
    predicted = decode(slice(None), slice(None))
    corners = torch.tensor([[5.0, 7, 41, 39], [60, 10, 90, 49], [30, 70, 71, 101]])
    truth = Boxes(corners, torch.tensor([2, 0, 1]), torch.zeros(3, dtype=torch.long))
    box, point, target = SmallObjectAssigner()(decode, logits, points, strides, truth)
    targets = torch.zeros_like(logits)
    targets[0, point, truth.labels[box]] = target
    theirs = BatchTaskAlignedAssigner(3, 10, 0.5, 6, 1e-12, use_ciou=True)(
        predicted, logits.sigmoid(), points, truth.labels.view(1, 3, 1), corners[None], torch.ones(1, 3, 1)
    )
    assert len(box) == 30
    torch.testing.assert_close(targets, theirs["assigned_scores"])


@given(st.integers(1, 60), st.sampled_from([(0.5, 2), (3, 3), (2, 12), (2, 120)]), st.integers(0, 999))
def test_every_box_gets_a_positive(count, sides, seed):
    torch.manual_seed(seed)
    truth = random_boxes(count, 128, sides, batch=2)
    assert_every_box_learns(SmallObjectAssigner()(*head_outputs(128, batch=2), truth), truth)


def test_identical_tiny_boxes_each_get_a_point():
    truth = Boxes(torch.tensor([[30.5, 30.5, 33.5, 33.5]] * 5), *torch.zeros(2, 5, dtype=torch.long))
    assert_every_box_learns(SmallObjectAssigner()(*head_outputs(64), truth), truth)


@pytest.mark.parametrize("sides", [(3, 3), (3, 100)])
def test_5000_boxes_in_one_image_of_a_batch(sides):
    class LargestTensor(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            self.size = max(self.size, result.nbytes if isinstance(result, torch.Tensor) else 0)
            return result

    torch.manual_seed(0)
    truth, outputs = random_boxes(5000, 640, sides), head_outputs(640, batch=16)
    with LargestTensor() as largest:
        positives = SmallObjectAssigner()(*outputs, truth)
    assert_every_box_learns(positives, truth)
    assert largest.size < 20e6  # batch x boxes x points would be 2.7 GB
