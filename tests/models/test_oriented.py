"""The oriented head's code for rectangles, its overlap, and what it learns."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from detectors import assert_all_parameters_learn, batch, detector, losses
from oriented_boxes import assert_same_quads, ious, random_rectangles, rectangle
from super_mamba.errors import InputError
from super_mamba.models.heads.assigner import Boxes, points_inside
from super_mamba.models.heads.oriented import encode_shapes
from super_mamba.models.heads.probiou import probiou
from super_mamba.structures.box_coding import decode_rectangles
from super_mamba.structures.rectangles import to_quads, to_rectangles, upright_bounds


def oriented_batch(*quads_by_image):
    data = batch(*[[]] * len(quads_by_image))
    for sample, quads in zip(data["data_samples"], quads_by_image, strict=True):
        corners = torch.tensor(np.reshape(quads, (-1, 8))).float()
        sample.gt_instances = type(sample.gt_instances)(bboxes=corners, labels=torch.ones(len(corners)).long())
        del sample.ignored_instances
    return data


@given(st.sampled_from([1, 1.01, 3, 50]), st.sampled_from([0, 44.99, 45, 45.01, 90, -90]) | st.floats(-180, 180))
def test_a_code_gives_its_rectangle_back_and_does_not_jump(ratio, degrees):
    quads = np.array([rectangle(9, 7, 10 * ratio, 10, degrees + turn) for turn in (0, 0.1)])
    codes = encode_shapes(torch.from_numpy(to_rectangles(quads)))
    assert_same_quads(to_quads(decode_rectangles(torch.from_numpy(upright_bounds(quads)), codes).numpy()), quads)
    assert (codes[0] - codes[1]).abs().max() < 0.02


@given(st.integers(0, 9999))
def test_probiou_is_that_of_the_gaussians(seed):
    quads = random_rectangles(np.random.default_rng(seed), 2, extent=9)
    offset = np.subtract(*quads.mean(1))
    first, second = (np.cov(quad.T, bias=True) / 3 for quad in quads)
    mean = (first + second) / 2
    sizes = np.linalg.det(mean) / np.sqrt(np.linalg.det(first) * np.linalg.det(second))
    distance = offset @ np.linalg.solve(mean, offset) / 8 + np.log(sizes) / 2
    actual = probiou(*torch.from_numpy(to_rectangles(quads)).float()[:, None])
    assert actual.item() == pytest.approx(1 - np.sqrt(1 - np.exp(-distance)), abs=1e-5)


def test_only_points_in_the_rectangle_are_candidates():
    quads = np.array([rectangle(20, 20, 50, 2, 45)])
    boxes = Boxes(*(torch.tensor(x) for x in (upright_bounds(quads), [0], [0], to_rectangles(quads))))
    points = torch.cartesian_prod(*[torch.arange(4.0, 40, 8)] * 2)
    ((_, inside),) = points_inside(boxes, points, 8)
    assert points[inside].tolist() == [[x, x] for x in (4, 12, 20, 28, 36)]


@pytest.mark.parametrize("name", ["super-mamba_n_obb", "soar_t_obb", "paper"])
def test_every_parameter_learns_also_from_flat_boxes_and_none(name):
    model = detector(name, **{"bbox_head.type": "OrientedHead"})
    assert_all_parameters_learn(model, oriented_batch([rectangle(40, 30, 40, 9, 30), [[9, 9], [20, 20]] * 2], []))
    model.zero_grad()
    assert_all_parameters_learn(model, oriented_batch([], []))


def test_a_head_and_a_pipeline_that_disagree_are_refused():
    with pytest.raises(InputError, match="LoadOrientedAnnotations"):
        losses(detector("super-mamba_n_obb"), batch([[1, 2, 30, 40]]))


def test_the_losses_lead_to_the_angles_of_thin_objects_and_squares():
    """The box tower's outputs are themselves what is trained, each from an upright square."""
    head = detector("super-mamba_n_obb").bbox_head
    shapes = [(ratio, degrees) for ratio in (1, 1.1, 12) for degrees in (0, 20, 44, 45, 46, 89, 90, 91, 135)]
    quads = np.array([rectangle(0, 0, 24 * ratio**0.5, 24 / ratio**0.5, degrees) for ratio, degrees in shapes])
    count = len(quads)
    columns = upright_bounds(quads), [0] * count, [0] * count, to_rectangles(quads)
    truth = Boxes(*(torch.tensor(column).float() for column in columns))
    sides = head.head_module.reg_preds[0][-1].bias.detach().repeat(count, 1).requires_grad_()
    place = torch.zeros(count, 2), torch.full((count, 1), 8.0)
    optimizer = torch.optim.Adam([sides])
    for rate in np.geomspace(0.3, 0.003, 200):
        optimizer.param_groups[0]["lr"] = rate
        optimizer.zero_grad()
        sum(head.box_losses(sides, *place, truth, torch.ones(count)).values()).backward()
        optimizer.step()
    assert ious(to_quads(head.decode(sides, *place).detach().numpy()), quads).diagonal().min() > 0.93
