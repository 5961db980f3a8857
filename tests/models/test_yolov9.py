"""YOLOv9, and its auxiliary branch on any backbone."""

import pytest
import torch

from detectors import as_if_trained, assert_all_parameters_learn, batch, detector, losses
from super_mamba.apis.cost import count_flops, count_parameters
from super_mamba.checkpoints.stored_model import load_weights
from super_mamba.inference.folding import folded
from super_mamba.models.detectors.pgi import without_training_parts
from super_mamba.models.layers.rep import RepConv

FIXED_DFL_WEIGHTS = 16  # the original counts them as parameters of each head
BOXES = [[10, 10, 30, 30], [40, 20, 80, 60]]
SMALL_GELAN = dict(in_channels=3, stages=[(16, 16, 16, 1)] * 4, halving="ADown")


@pytest.mark.parametrize(
    ("name", "classes", "in_use", "in_training", "gigaflops"),
    [
        ("yolov9_t", 16, 1_881_744, 2_665_136, None),
        ("yolov9_s", 16, 7_081_120, 9_754_976, None),
        ("yolov9_c", 16, 25_239_424, 51_034_240, None),
        ("yolov9_t", 80, 2_407_632, 3_717_680, 9.8),
        ("yolov9_s", 80, 7_105_888, 9_804_512, 26.4),
    ],
)
def test_sizes_are_the_originals(name, classes, in_use, in_training, gigaflops):
    model = detector(name, **{"bbox_head.head_module.num_classes": classes})
    assert count_parameters(model) + 2 * FIXED_DFL_WEIGHTS == in_training
    assert count_parameters(folded(model)) + FIXED_DFL_WEIGHTS == in_use
    if gigaflops:
        assert count_flops(folded(model), 3, 64, 64)[0] * 100 / 1e9 == pytest.approx(gigaflops, abs=0.05)


@pytest.mark.parametrize(
    ("name", "auxiliary"),
    [
        ("yolov9_t", dict(type="TopDownBranch", in_channels=[64, 96, 128], depth=1)),
        ("super-mamba_n", dict(type="ReversibleBranch", in_channels=[64, 96, 128], backbone=SMALL_GELAN)),
        ("yolov8_n", dict(type="TopDownBranch", in_channels=[64, 128, 256], depth=0)),
        ("vim_t", dict(type="ReversibleBranch", in_channels=[64] * 3, backbone=SMALL_GELAN)),
    ],
)
def test_the_branch_teaches_any_backbone_and_runs_only_in_training(name, auxiliary):
    model, data = detector(name, type="PGIDetector", auxiliary=auxiliary), batch(BOXES, [])
    quarter = losses(model, data)
    model.auxiliary_weight = 1
    torch.testing.assert_close(
        losses(model, data), {key: loss * (4 if "auxiliary" in key else 1) for key, loss in quarter.items()}
    )
    quarter["auxiliary_loss_cls"].backward()
    assert {key.split(".")[0] for key, x in model.named_parameters() if x.grad is not None and x.grad.any()} == {
        "backbone",
        "auxiliary_branch",
        "auxiliary_head",
    }
    assert_all_parameters_learn(model, batch([], []))
    model.auxiliary_branch.register_forward_pre_hook(lambda *_: pytest.fail("the branch ran"))
    assert len(model.eval().test_step(batch([]))) == 1


def test_folded_weights_predict_the_same_in_either_form():
    model, images = as_if_trained(detector("yolov9_t")), torch.randn(2, 3, 64, 96)
    slim = without_training_parts(model)
    assert not [name for name in slim.state_dict() if "pointwise" in name or "auxiliary" in name]
    with_branch, without_branch = detector("yolov9_t").eval(), detector("yolov9_t", auxiliary=None).eval()
    load_weights(with_branch, slim.state_dict(), "slim")
    load_weights(without_branch, model.state_dict(), "whole")
    for other in (slim, folded(model), with_branch, without_branch):
        torch.testing.assert_close(other(images), model(images), rtol=1e-3, atol=1e-3)


def test_training_can_go_on_from_a_folded_block():
    torch.manual_seed(0)
    block, x = as_if_trained(RepConv(64), bands=64), torch.randn(8, 64, 32, 32)
    expected = block(x)
    block.fold()
    assert (block.train()(x) - expected).norm() < 0.1 * expected.norm()
