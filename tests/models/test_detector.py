"""Whole detectors, built from the shipped configs."""

import pytest
import torch
from mmdet.registry import MODELS
from mmengine import ConfigDict
from mmyolo.models.dense_heads import YOLOv8Head

from detectors import assert_all_parameters_learn, batch, detector, losses
from scan_cases import on_backends
from super_mamba.apis.cost import count_flops, count_parameters


@pytest.mark.parametrize("name", ["super-mamba_n", "paper", "super-mamba_n_p2", "super-mamba_n_pgi", "vim_t", "soar_t"])
@pytest.mark.parametrize("boxes", [[[10, 10, 13, 13], [30, 20, 80, 60]], []])
def test_every_parameter_gets_a_gradient(name, boxes):
    assert_all_parameters_learn(detector(name), batch(boxes, []))


@pytest.mark.parametrize(
    ("switch", "part"),
    [
        ("backbone.rfaconv", "RFAConv"),
        ("backbone.sam", "SpatialAttention"),
        ("backbone.se", "SqueezeExcitation"),
        ("neck.fem", "FEM"),
    ],
)
def test_each_module_switches_off(switch, part):
    full, reduced = detector("paper"), detector("paper", **{switch: False})
    assert {type(x).__name__ for x in full.modules()} - {type(x).__name__ for x in reduced.modules()} >= {part}
    assert_all_parameters_learn(reduced, batch([[10, 10, 30, 30]], []))


@pytest.mark.parametrize(("bands", "size"), [(1, (1, 1)), (4, (33, 97)), (7, (130, 45))])
def test_any_size_and_bands(bands, size):
    model = detector(
        "paper", **{"backbone.in_channels": bands, "backbone.block.state_size": 16, "test_cfg.score_thr": 0}
    ).eval()
    with torch.no_grad():
        maps = model.extract_feat(torch.rand(1, bands, *size))
        boxes = model.test_step(batch([], bands=bands, size=size))[0].pred_instances.bboxes
    assert [x.shape[2:] for x in maps] == [(-(-size[0] // s), -(-size[1] // s)) for s in model.backbone.out_strides]
    assert boxes[:, 2].max() <= size[1]
    assert boxes[:, 3].max() <= size[0]


def test_sizes():
    small, nano = detector("super-mamba_s"), detector()
    assert count_parameters(small) == pytest.approx(8.8e6, rel=0.1)
    assert count_flops(small, 3, 640, 640)[0] == pytest.approx(28.4e9, rel=0.1)
    assert count_parameters(nano) < 3.16e6  # YOLOv8n's
    assert count_flops(nano, 3, 640, 640)[0] < 8.7e9


def test_loss_equals_mmyolos_on_ordinary_boxes():
    model = detector("paper", **{"train_cfg.assigner.least_target": 0, "bbox_head.loss_cls.loss_weight": 0.5})
    assigner = dict(
        type="mmyolo.BatchTaskAlignedAssigner", num_classes=8, topk=10, alpha=0.5, beta=6, eps=1e-20, use_ciou=True
    )
    stock = MODELS.build(
        ConfigDict(
            type=YOLOv8Head,
            _scope_="mmyolo",
            head_module=dict(type="YOLOv8HeadModule", num_classes=8, in_channels=[64] * 3),
            train_cfg=dict(assigner=assigner),
        )
    )
    stock.load_state_dict(model.bbox_head.state_dict())
    data = model.data_preprocessor(batch([[5, 7, 41, 39], [50, 10, 85, 49]], [[30, 20, 71, 61]]), True)
    maps = model.extract_feat(data["inputs"])
    torch.testing.assert_close(
        model.bbox_head.loss(maps, data["data_samples"]), stock.loss(maps, data["data_samples"]), rtol=1e-3, atol=0
    )


def test_an_ignored_region_is_not_taught_as_background():
    model = detector()
    model.parse_losses(losses(model, batch([], [], ignored=[[0, 0, 96, 96]])))[0].backward()
    taught = sum(tower[-1].bias.grad for tower in model.bbox_head.head_module.cls_preds) != 0
    assert taught.tolist() == [True, False, *[True] * 6]


@on_backends("numba:cpu", "torch:cpu", "triton:cuda")
@pytest.mark.slow
def test_the_network_compiles_as_one_graph(device):
    model, results = detector("paper").to(device), []
    images = torch.randn(2, 3, 32, 64, device=device)
    torch.compiler.reset()
    for network in (model, torch.compile(model, fullgraph=True, backend="aot_eager")):
        logits, sides = network(images)
        gradients = torch.autograd.grad(
            logits[0].mean() + sides[0].square().mean(), model.backbone.stages[1].blocks.parameters()
        )
        results.append([*logits, *sides, *gradients])
    torch.testing.assert_close(*results, rtol=1e-2, atol=1e-2)


@on_backends("torch:cpu", "reference:cpu", "triton:cuda", "torch:cuda", "mamba_ssm:cuda")
def test_one_set_of_weights_serves_every_backend(device, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    model, images = detector("paper"), torch.randn(2, 3, 64, 96)
    actual = model.to(device).backbone(images.to(device))
    monkeypatch.setenv("SUPER_MAMBA_SCAN", "numba")
    torch.testing.assert_close([x.cpu() for x in actual], list(model.cpu().backbone(images)), rtol=1e-3, atol=1e-3)
