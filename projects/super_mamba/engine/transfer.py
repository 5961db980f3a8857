"""Fitting trained weights to other classes and bands."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor, nn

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


def transferred(model: nn.Module, checkpoint: dict, classes: Sequence[str], bands: int) -> dict[str, Tensor]:
    """The checkpoint's weights for `model`. A class that it does not know keeps the model's own starting values."""
    weights, own = dict(checkpoint["state_dict"]), model.state_dict()
    old_bands, old_labels = (
        checkpoint["preprocessing"]["bands"],
        {x.casefold(): k for k, x in enumerate(checkpoint["classes"])},
    )
    shares = _band_shares(old_bands, bands)
    in_rfaconv = tuple(f"{name}." for name, module in model.named_modules() if isinstance(module, RFAConv))
    for name in weights.keys() & own.keys():
        old, fresh = weights[name], own[name].cpu().clone()
        if _CLASS_LAYER.search(name) and old.shape[1:] == fresh.shape[1:]:
            for label, class_name in enumerate(classes):
                if class_name.casefold() in old_labels:
                    fresh[label] = old[old_labels[class_name.casefold()]]
            weights[name] = fresh
        elif _CLASS_TOWER.search(name):  # its width can depend on the number of classes
            weights[name] = old if old.shape == fresh.shape and "convs_pred" not in name else fresh
        elif bands != old_bands and old.numel() * bands == fresh.numel() * old_bands:
            if name.startswith(in_rfaconv):
                weights[name] = _rfaconv_on_bands(name, old.float(), shares)
            elif old.shape[1:2] == (old_bands,):
                weights[name] = (old.float().movedim(1, -1) @ shares).movedim(-1, 1)
    return weights
