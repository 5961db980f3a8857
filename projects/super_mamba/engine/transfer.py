"""Fitting trained weights to other classes and bands."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ..identity import ClassIndex
from ..models.layers.rfaconv import RFAConv

_CLASS_TOWER = re.compile(r"cls_preds\.|convs_pred\.|^head\.2\.")  # of YOLOv8 and YOLOv9, of YOLOv5, of the classifier
_CLASS_LAYER = re.compile(r"(cls_preds\.\d+|^head)\.2\.(weight|bias)$")


def _band_shares(old: int, new: int) -> Tensor:
    """[old, new]: each old band as a mix of the new ones. Grey is the mean of all; other bands keep their places."""
    return torch.full((old, new), 1 / new) if 1 in (old, new) else torch.eye(old, new)


def _rfaconv_on_bands(name: str, weight: Tensor, shares: Tensor) -> Tensor:
    """Each new band goes through the filters of the old one that it counts in."""
    sources, old = shares.argmax(0), len(shares)
    if name.endswith("mix"):
        return (weight.unflatten(1, (-1, old))[..., sources] * shares.sum(0)).flatten(1)
    return weight.view(-1, old)[:, sources].flatten() if weight.ndim == 1 else weight[:, sources]


def _anchor_layer_on_classes(old: Tensor, fresh: Tensor, old_count: int, old_labels: list[int | None]) -> Tensor:
    """YOLOv5's last layer has for each anchor a box, an objectness, and then the classes."""
    old_anchors = old.unflatten(0, (-1, 5 + old_count))
    anchors = fresh.unflatten(0, (-1, 5 + len(old_labels))).clone()
    if old.shape[1:] == fresh.shape[1:]:
        anchors[:, :5] = old_anchors[:, :5]
        for label, old_label in enumerate(old_labels):
            if old_label is not None:
                anchors[:, 5 + label] = old_anchors[:, 5 + old_label]
    return anchors.flatten(0, 1)


def transferred(model: nn.Module, checkpoint: dict, classes: Sequence[str], bands: int) -> dict[str, Tensor]:
    """The checkpoint's weights for `model`. A class that it does not know keeps the model's own starting values."""
    weights, own = dict(checkpoint["state_dict"]), model.state_dict()
    old_bands = checkpoint["preprocessing"]["bands"]
    old_labels = list(map(ClassIndex(checkpoint["classes"]).find, classes))
    shares = _band_shares(old_bands, bands)
    in_rfaconv = tuple(f"{name}." for name, module in model.named_modules() if isinstance(module, RFAConv))
    for name in weights.keys() & own.keys():
        old, fresh = weights[name], own[name].cpu().clone()
        if _CLASS_LAYER.search(name) and old.shape[1:] == fresh.shape[1:]:
            for label, old_label in enumerate(old_labels):
                if old_label is not None:
                    fresh[label] = old[old_label]
            weights[name] = fresh
        elif "convs_pred." in name and len(old) // (5 + len(checkpoint["classes"])) * (5 + len(classes)) == len(fresh):
            weights[name] = _anchor_layer_on_classes(old, fresh, len(checkpoint["classes"]), old_labels)
        elif _CLASS_TOWER.search(name):  # its width can depend on the number of classes
            weights[name] = old if old.shape == fresh.shape else fresh
        elif bands != old_bands and old.numel() * bands == fresh.numel() * old_bands:
            if name.startswith(in_rfaconv):
                weights[name] = _rfaconv_on_bands(name, old.float(), shares)
            elif old.shape[1:2] == (old_bands,):
                weights[name] = (old.float().movedim(1, -1) @ shares).movedim(-1, 1)
    return weights
