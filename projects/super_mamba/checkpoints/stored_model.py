"""Building a model and filling it with weights, without running anything that a checkpoint names."""

import copy
import re
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from mmdet.models import BaseDetector
from mmdet.registry import MODELS, TASK_UTILS
from mmengine import ConfigDict, DefaultScope
from torch import nn

from ..configs import building, nested_dicts
from ..errors import InputError
from ..models import VimEncoder

# MMDetection registers parts that evaluate an argument, run a config file or download a model when they are built.
# These are the modules of the pinned release whose parts do none of that.
_HARMLESS_IN_MMDET = re.compile(
    r"mmdet\.models\.(backbones|necks|layers|losses|data_preprocessors|roi_heads"
    r"|task_modules\.(assigners|coders|prior_generators|samplers)"
    r"|dense_heads(?!\.atss_vlfusion_head)|detectors(?!\.(kd_one_stage|lad|glip|grounding_dino)))\."
)


def _storable_types() -> set[str]:
    """Give the names that a checkpoint may use. A registry would import any name that is a dotted path."""
    harmless = {"nms"}
    refused: set[str] = set()
    for root in (MODELS.root, TASK_UTILS.root):
        for registry in (root, *root.children.values()):
            for name, part in registry.module_dict.items():
                home = getattr(part, "__module__", "")
                safe = not home.startswith("mmdet.") or _HARMLESS_IN_MMDET.match(home)
                (harmless if safe else refused).update({name, f"{registry.scope}.{name}"})
    return harmless - refused


def build_model(model_config: dict, source: str | Path, scope: str = "mmdet") -> BaseDetector:
    with building("a model", source), DefaultScope.overwrite_default_scope(scope):
        return MODELS.root.build(ConfigDict(model_config)).to(memory_format=torch.channels_last)


def stored_model_config(checkpoint: dict, source: str | Path) -> dict:
    """Give a copy of a checkpoint's `model` that is safe to build."""
    model_config = copy.deepcopy(checkpoint["config"]["model"])
    allowed = _storable_types()
    for part in nested_dicts(model_config):
        name = part.get("type", "nms")
        if str(name) not in allowed or part.get("_scope_", "mmdet") not in MODELS.root.children:
            raise InputError(
                f"{source} needs the part {name!r}, which is not registered, or could run code. "
                "If it is your own, import its module first."
            )
        part.pop("init_cfg", None)  # it could name other weights to fetch
    return model_config


def build_stored_model(checkpoint: dict, source: str | Path) -> BaseDetector:
    """Build a checkpoint's model, with its weights, on the CPU."""
    scope = "mmyolo" if checkpoint["config"].get("default_scope") == "mmyolo" else "mmdet"
    model = build_model(stored_model_config(checkpoint, source), source, scope)
    load_weights(model, checkpoint["state_dict"], source)
    return model.eval()


def load_weights(model: nn.Module, weights: dict, source: str | Path) -> None:
    """Load weights, all of which must fit, apart from the training-only ones that layers do without."""
    expected = {name: tuple(x.shape) for name, x in model.state_dict().items()}
    found = {name: tuple(x.shape) for name, x in weights.items()}
    misfits = [name for name in found if expected.get(name, found[name]) != found[name]]
    if misfits := sorted(misfits or chain(*model.load_state_dict(weights, strict=False))):
        name = misfits[0]
        raise InputError(
            f"{source} holds another model than the config describes: {len(misfits)} tensors differ. {name} is "
            f"{found.get(name, 'absent')} in the checkpoint and {expected.get(name, 'absent')} in the config."
        )


def load_encoder(detector: Any, classifier_weights: dict, source: str | Path) -> None:
    if not isinstance(getattr(detector.backbone, "encoder", None), VimEncoder):
        raise InputError(f"{source} holds a classifier, whose encoder can start only a backbone like vim_t's.")
    weights = {k.removeprefix("backbone."): x for k, x in classifier_weights.items() if k.startswith("backbone.")}
    load_weights(detector.backbone.encoder, weights, source)
