"""Fitting trained weights to other classes, bands, levels and kinds of box."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import torch
from mmyolo.models.dense_heads import YOLOv5HeadModule, YOLOv8HeadModule
from torch import Tensor, nn

from ..identity import ClassIndex
from ..models import CropClassifier, SlimHeadModule, SmallObjectHeadModule
from ..models.layers.rfaconv import RFAConv

Weights = dict[str, Tensor]
YOLOV5_BOX_OUTPUTS = 5  # before an anchor's classes come its box and its objectness


def _class_towers(model: nn.Module) -> Iterator[tuple[Any, int]]:
    """Yield the layers that depend on the classes, and how many other outputs come before each anchor's classes."""
    module: Any
    for module in model.modules():
        if isinstance(module, YOLOv8HeadModule):
            yield from ((tower, 0) for tower in module.cls_preds)
        elif isinstance(module, YOLOv5HeadModule):
            yield from (([layer], YOLOV5_BOX_OUTPUTS) for layer in module.convs_pred)
        elif isinstance(module, CropClassifier):
            yield module.head, 0


def _on_new_classes(old: Tensor, fresh: Tensor, others: int, old_count: int, old_labels: list[int | None]) -> Tensor:
    """Give a last layer's weight or bias, with the old rows for its `others` and for each class that is known."""
    old_anchors = old.unflatten(0, (-1, others + old_count))
    anchors = fresh.unflatten(0, (-1, others + len(old_labels))).clone()
    if old.shape[1:] == fresh.shape[1:] and len(old_anchors) == len(anchors):
        anchors[:, :others] = old_anchors[:, :others]
        for label, old_label in enumerate(old_labels):
            if old_label is not None:
                anchors[:, others + label] = old_anchors[:, others + old_label]
    return anchors.flatten(0, 1)


def _fit_classes(weights: Weights, model: nn.Module, old_classes: Sequence[str], classes: Sequence[str]) -> None:
    names = {module: name for name, module in model.named_modules()}
    old_labels = list(map(ClassIndex(old_classes).find, classes))
    for tower, others in _class_towers(model):
        for layer in tower:
            for name, fresh in layer.state_dict(prefix=f"{names[layer]}.").items():
                if name not in weights:
                    continue
                if layer is tower[-1]:
                    weights[name] = _on_new_classes(weights[name], fresh.cpu(), others, len(old_classes), old_labels)
                elif weights[name].shape != fresh.shape:  # a tower's width can depend on the number of classes
                    weights[name] = fresh.cpu().clone()


def _rfaconv_on_bands(weights: Weights, prefix: str, shares: Tensor) -> None:
    """Send each new band through the filters of the old one that it counts in."""
    sources = shares.argmax(0)
    old_bands = len(shares)
    for name in f"{prefix}attention", f"{prefix}filters":
        weights[name] = weights[name][:, sources]
    for statistic in "weight", "bias", "running_mean", "running_var":
        name = f"{prefix}feature_norm.{statistic}"
        weights[name] = weights[name].view(-1, old_bands)[:, sources].flatten()
    by_band = weights[f"{prefix}mix"].unflatten(1, (-1, old_bands))
    weights[f"{prefix}mix"] = (by_band[..., sources] * shares.sum(0)).flatten(1)


def _fit_bands(weights: Weights, model: nn.Module, old_bands: int, bands: int) -> None:
    # [old, new]: each old band as a mix of the new ones. Grey is the mean of all; other bands keep their places.
    shares = torch.full((old_bands, bands), 1 / bands) if 1 in (old_bands, bands) else torch.eye(old_bands, bands)

    def takes_the_image(name: str, own: Tensor) -> bool:
        return name in weights and (weights[name].shape[1], own.shape[1]) == (old_bands, bands)

    for name, layer in model.named_modules():
        if isinstance(layer, RFAConv) and takes_the_image(f"{name}.attention", layer.attention):
            _rfaconv_on_bands(weights, f"{name}.", shares)
        elif isinstance(layer, nn.Conv2d | nn.Linear) and takes_the_image(f"{name}.weight", layer.weight):
            weights[f"{name}.weight"] = (weights[f"{name}.weight"].float().movedim(1, -1) @ shares).movedim(-1, 1)


def _fit_levels(weights: Weights, model: nn.Module) -> None:
    """Start each level that the stored head lacks from the one below it."""
    for name, module in model.named_modules():
        if isinstance(module, SlimHeadModule):
            for towers, level in product(("cls_preds", "reg_preds"), range(1, module.num_levels)):
                for key in module.get_submodule(f"{towers}.{level}").state_dict():
                    if (below := weights.get(f"{name}.{towers}.{level - 1}.{key}")) is not None:
                        weights.setdefault(f"{name}.{towers}.{level}.{key}", below)


def _fit_box_towers(weights: Weights, model: nn.Module) -> None:
    """Between an upright head and an oriented one, keep the outputs for the bounds, which both have."""
    for name, module in model.named_modules():
        if not isinstance(module, SmallObjectHeadModule):
            continue
        for level, tower in enumerate(module.reg_preds):
            for key, fresh in tower[-1].state_dict(prefix=f"{name}.reg_preds.{level}.{len(tower) - 1}.").items():
                if key in weights and abs(len(weights[key]) - len(fresh)) == 4:
                    by_side = fresh.cpu().clone().unflatten(0, (4, -1))
                    by_side[:, : module.reg_max] = weights[key].unflatten(0, (4, -1))[:, : module.reg_max]
                    weights[key] = by_side.flatten(0, 1)


def transferred(model: nn.Module, checkpoint: dict, classes: Sequence[str], bands: int) -> Weights:
    """Give a checkpoint's weights for `model`. A class that it does not know keeps the model's starting values."""
    weights = dict(checkpoint["state_dict"])
    _fit_levels(weights, model)
    _fit_box_towers(weights, model)
    _fit_classes(weights, model, checkpoint["classes"], classes)
    if bands != checkpoint["preprocessing"]["bands"]:
        _fit_bands(weights, model, checkpoint["preprocessing"]["bands"], bands)
    return weights
