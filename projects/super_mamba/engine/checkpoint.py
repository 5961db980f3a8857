"""The checkpoint format: plain data that PyTorch's safe loader accepts. docs/training.md lists its keys."""

import copy
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

import torch
from mmdet.models import BaseDetector
from mmdet.registry import MODELS, TASK_UTILS
from mmengine import Config, ConfigDict, DefaultScope
from torch import nn

from ..datasets.preprocessing import Preprocessing
from ..datasets.profile import DataProfile
from ..errors import InputError
from ..files import replacing
from ..models import VimEncoder
from ..models.detectors.pgi import without_training_parts
from .config import building, nested_dicts

FORMAT, FORMAT_VERSION = "super-mamba", 1
SHIPPED_WEIGHTS = Path(__file__).parents[1] / "weights"


def new_checkpoint(model: nn.Module, config: Config, profile: DataProfile, **meta: Any) -> dict:
    return dict(
        format=FORMAT,
        format_version=FORMAT_VERSION,
        config=config.to_dict(),
        classes=profile.classes,
        category_ids=profile.category_ids,
        preprocessing=asdict(profile.preprocessing),
        state_dict=dict(model.state_dict()),
        meta=dict(meta, dataset_meta=dict(classes=profile.classes)),  # where MMDetection looks for the classes
    )


def stored_profile(checkpoint: dict) -> DataProfile:
    return DataProfile(checkpoint["classes"], checkpoint["category_ids"], Preprocessing(**checkpoint["preprocessing"]))


def write_checkpoint(checkpoint: dict, path: Path) -> None:
    with replacing(path) as file:
        torch.save(checkpoint, file)


def read_checkpoint(source: str | Path) -> dict:
    """`source` is a path or the name of shipped weights."""
    shipped = {path.stem: path for path in SHIPPED_WEIGHTS.glob("*.pth")}
    path = Path(source) if Path(source).is_file() else shipped.get(str(source))
    if path is None:
        raise InputError(f"{source} is not a checkpoint file" + "".join(f", nor {name}" for name in shipped) + ".")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except PermissionError:
        raise
    except Exception as error:  # the unpickler fails in many ways on bytes that are not its own
        raise InputError(f"{source} is not a super-mamba checkpoint, or is damaged or cut off.") from error
    if not isinstance(checkpoint, dict) or checkpoint.get("format") != FORMAT:
        raise InputError(f"{source} is a PyTorch file, but not a super-mamba checkpoint.")
    if checkpoint.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{source} has format version {checkpoint.get('format_version')}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade super-mamba."
        )
    if missing := {"config", "classes", "category_ids", "preprocessing", "state_dict", "meta"} - checkpoint.keys():
        raise InputError(f"{source} is incomplete: it lacks {', '.join(sorted(missing))}.")
    return checkpoint


def adopt_stored_sizes(config: Config, checkpoint: dict) -> None:
    """`super-mamba_n` once had no local convolutions. A checkpoint of those layers brings them to today's config."""
    backbone, neck = (checkpoint["config"]["model"].get(part) or {} for part in ("backbone", "neck"))
    today = config.model.backbone
    if today.get("local_indices") and not backbone.get("local_indices") and backbone.get("depths") == today["depths"]:
        today.update(widths=backbone["widths"], block=backbone["block"], local_indices=[])
        config.model.neck.update(in_channels=neck["in_channels"], dense=neck.get("dense", False))


def load_weights(model: nn.Module, weights: dict, source: str | Path) -> None:
    """Every tensor must fit, apart from the training-only ones that layers do without."""
    expected, found = ({name: tuple(x.shape) for name, x in each.items()} for each in (model.state_dict(), weights))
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


def drop_training_parts(checkpoint: dict, model: nn.Module) -> None:
    """Leave in a checkpoint of `model` only what prediction needs."""
    model = copy.deepcopy(model)
    model.load_state_dict(checkpoint["state_dict"])
    checkpoint["state_dict"] = dict(without_training_parts(model).state_dict())
    checkpoint["config"]["model"].pop("auxiliary", None)
    checkpoint.pop("ema_state_dict", None)


def _registered_names() -> set[str]:
    """Looking a name up in a registry would import it if it were a dotted path, so stored names are checked here."""
    registries = [each for root in (MODELS.root, TASK_UTILS.root) for each in (root, *root.children.values())]
    return {prefix + name for each in registries for name in each.module_dict for prefix in ("", f"{each.scope}.")}


def build_model(model_config: dict, source: str | Path) -> BaseDetector:
    with building("a model", source), DefaultScope.overwrite_default_scope("mmdet"):
        return MODELS.build(ConfigDict(model_config)).to(memory_format=torch.channels_last)


def build_stored_model(checkpoint: dict, source: str | Path) -> BaseDetector:
    """The checkpoint's model, with its weights, on the CPU. The stored config can name registered parts only."""
    model_config, allowed = checkpoint["config"]["model"], _registered_names() | {"nms"}
    for part in nested_dicts(model_config):
        name = part.get("type", "nms")
        if str(name) not in allowed or part.get("_scope_", "mmdet") not in MODELS.root.children:
            raise InputError(f"{source} needs the part {name!r}, which is not registered. Import its module first.")
        part.pop("init_cfg", None)  # it could name other weights to fetch
    model = build_model(model_config, source)
    load_weights(model, checkpoint["state_dict"], source)
    return model.eval()
