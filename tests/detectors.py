"""Detectors from the shipped configs, and batches for them."""

import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData

from super_mamba.checkpoints.stored_model import build_model
from super_mamba.configs import load_config

# The paper's design, at a size that is quick to test.
SMALL_PAPER = {
    "backbone.stem_width": 8,
    "backbone.widths": [16, 64, 128, 128],
    "backbone.depths": [1, 1, 1, 1],
    "neck.in_channels": [64, 128, 128],
    "neck.out_channels": 64,
    "neck.repeats": 1,
    "bbox_head.head_module.in_channels": [64] * 3,
}


def detector(name="super-mamba_n", **changes):
    if name == "paper":
        return detector("super-mamba_s", **SMALL_PAPER | changes)
    torch.manual_seed(0)
    model = build_model(load_config(name, {f"model.{key}": value for key, value in changes.items()}).model, name)
    model.bbox_head.head_module.init_weights()
    return model


def batch(*boxes_by_image, bands=3, size=(70, 90), ignored=()):
    def instances(boxes):
        return InstanceData(
            bboxes=torch.tensor(boxes).view(-1, 4).float(), labels=torch.ones(len(boxes), dtype=torch.long)
        )

    meta = dict(img_shape=size, ori_shape=size, scale_factor=(1.0, 1.0))
    samples = [
        DetDataSample(gt_instances=instances(boxes), ignored_instances=instances(ignored), metainfo=meta)
        for boxes in boxes_by_image
    ]
    generator = torch.Generator().manual_seed(0)
    return dict(inputs=[torch.randint(256, (bands, *size), generator=generator) for _ in samples], data_samples=samples)


def losses(model, data):
    return model(**model.data_preprocessor(data, True), mode="loss")


def assert_all_parameters_learn(model, data):
    model.parse_losses(losses(model, data))[0].backward()
    assert [name for name, x in model.named_parameters() if x.grad is None or not x.grad.isfinite().all()] == []


def as_if_trained(model, bands=3):
    """In evaluation mode, with uneven norms whose statistics fit the data, so that no layer's effect vanishes.

    The biases keep the activations near their straight part, or so deep a random network would amplify rounding.
    """
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            torch.nn.init.uniform_(module.weight, 0.3, 0.6), torch.nn.init.uniform_(module.bias, 0.3, 1)
    with torch.no_grad():
        model.train()(torch.randn(8, bands, 96, 96))
    return model.eval()
