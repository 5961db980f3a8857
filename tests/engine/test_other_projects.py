"""Our backbone and neck under one of MMDetection's own heads."""

import subprocess
import sys

import numpy as np
import torch
from mmengine import Config

from detectors import as_if_trained, assert_all_parameters_learn, batch
from super_mamba.checkpoints.stored_model import build_model
from super_mamba.inference.torch_network import TorchNetwork

RETINANET = """
custom_imports = dict(imports=["super_mamba.models"])
model = dict(
    type="RetinaNet",
    data_preprocessor=dict(type="DetDataPreprocessor", mean=[114.0], std=[64.0], pad_size_divisor=32),
    backbone=dict(type="SuperMamba", widths=[16, 16, 32, 32], frozen_stages=1),
    neck=dict(type="FEMBiFPN", in_channels=[16, 32, 32], out_channels=16),
    bbox_head=dict(
        type="RetinaHead",
        num_classes=2,
        in_channels=16,
        anchor_generator=dict(type="AnchorGenerator", scales=[2], ratios=[1], strides=[8, 16, 32]),
    ),
    train_cfg=dict(
        assigner=dict(type="MaxIoUAssigner", pos_iou_thr=0.5, neg_iou_thr=0.4), allowed_border=-1, pos_weight=-1
    ),
    test_cfg=dict(score_thr=0.05, nms=dict(type="nms", iou_threshold=0.5), max_per_img=20),
)
"""
THEIR_PROGRAM = """
import torch
from mmengine import Config, init_default_scope
from mmengine.registry import MODELS

config = Config.fromfile("retinanet.py")
init_default_scope("mmdet")
model = MODELS.build(config.model)
model.init_weights()
sum(x.sum() for maps in model(torch.randn(2, 3, 64, 64)) for x in maps).backward()
print(*(next(stage.parameters()).grad is not None for stage in model.backbone.stages))
"""


def test_a_program_that_never_imports_us_builds_them_through_custom_imports(tmp_path):
    (tmp_path / "retinanet.py").write_text(RETINANET)
    printed = subprocess.check_output([sys.executable, "-c", THEIR_PROGRAM], cwd=tmp_path, text=True)
    assert printed.splitlines()[-1] == "False True True True"


def test_every_parameter_learns():
    config = Config.fromstring(RETINANET, ".py")
    config.model.backbone.frozen_stages = -1
    assert_all_parameters_learn(build_model(config.model, "retinanet"), batch([[10, 10, 30, 30]], []))


def test_our_inference_gives_that_heads_own_boxes():
    torch.manual_seed(0)
    model, data = as_if_trained(build_model(Config.fromstring(RETINANET, ".py").model, "retinanet")), batch([])
    (found,) = TorchNetwork(model, precision="fp32")(data["inputs"][0].permute(1, 2, 0)[None].numpy().astype(np.uint8))
    with torch.no_grad():
        theirs = model.test_step(data)[0].pred_instances
    assert len(found) == 20
    np.testing.assert_allclose(
        np.column_stack([found.boxes, found.scores, found.labels]),
        torch.column_stack([theirs.bboxes, theirs.scores, theirs.labels]),
        atol=1e-2,
    )
