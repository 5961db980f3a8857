"""The checkpoint format: plain data that PyTorch's safe loader accepts. docs/training.md lists its keys."""

import io
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine import Config
from torch import nn

from ..configs import is_classifier
from ..datasets.pipeline_reading import described_profile
from ..datasets.profile import DataProfile
from ..errors import InputError
from ..files import replacing
from ..models.detectors.pgi import without_training_parts
from ..weights import checkpoint_path, shipped_weights
from .migration import migrated
from .safe_loading import load_safely, parse_config

FORMAT = "super-mamba"
FORMAT_VERSION = 1
_DESCRIPTION = "config", "classes", "category_ids", "preprocessing", "training_images"


def new_checkpoint(model: nn.Module, config: Config, profile: DataProfile, **meta: Any) -> dict:
    return dict(
        format=FORMAT,
        format_version=FORMAT_VERSION,
        config=config.to_dict(),
        **profile.to_dict(),
        state_dict=dict(model.state_dict()),
        meta=dict(meta, dataset_meta=dict(classes=profile.classes)),  # where MMDetection looks for the classes
    )


def _plain(content: Any) -> Any:
    if isinstance(content, dict):
        return {key: _plain(value) for key, value in content.items()}
    if type(content) in (list, tuple):
        return type(content)(map(_plain, content))
    if isinstance(content, np.generic):  # as in some metrics' scores
        return content.item()
    return content.cpu() if isinstance(content, torch.Tensor) else content


def write_checkpoint(checkpoint: dict, path: Path) -> None:
    """Write a checkpoint, with its tensors as the CPU's, so that a plain `torch.load` opens it on any machine."""
    content = io.BytesIO()  # writing to a full disk, PyTorch would hide the cause behind an error of its own
    torch.save(_plain(checkpoint), content)
    with replacing(path) as file:
        file.write(content.getbuffer())


def _is_well_formed(checkpoint: dict) -> bool:
    try:
        profile = DataProfile.of(checkpoint)
        return (
            isinstance(checkpoint["config"]["model"], dict)
            and all(isinstance(x, torch.Tensor) for x in checkpoint["state_dict"].values())
            and all(isinstance(name, str) for name in profile.classes)
            and all(isinstance(mark, str) for mark in checkpoint.get("training_images", []))
            and len(profile.classes) == len(profile.category_ids)
            and profile.preprocessing.bands * profile.preprocessing.scale > 0
        )
    except (AttributeError, KeyError, TypeError):
        return False


def _described(checkpoint: dict) -> dict:
    """Add to one of MMEngine's files the config, classes and preprocessing that its `meta` tells, where it does."""
    meta = checkpoint.get("meta")
    config = parse_config(meta.get("cfg")) if isinstance(meta, dict) else {}
    if not isinstance(meta, dict) or not isinstance(config.get("model"), dict):
        return checkpoint
    meta.setdefault("minutes", 0.0)
    checkpoint["config"] = config
    if classes := (meta.get("dataset_meta") or {}).get("classes"):
        with suppress(AttributeError, LookupError, TypeError):
            checkpoint |= described_profile(config, list(classes)).to_dict()
    return checkpoint


def for_mmengine(checkpoint: dict) -> dict:
    """Give a checkpoint as MMEngine's runner expects it, less the key `config` in `meta`, whose text that would run."""
    meta = {key: value for key, value in checkpoint.get("meta", {}).items() if key != "config"}
    empty_hub: dict = dict(log_scalars={}, runtime_info={}, resumed_keys={})
    plain = checkpoint if "state_dict" in checkpoint else dict(state_dict=checkpoint)
    return dict(message_hub=empty_hub) | plain | dict(meta=meta)


def read_any_checkpoint(source: str | Path) -> dict:
    """Read a checkpoint of ours, one of MMEngine's, or bare weights. `source` is a path or shipped weights' name."""
    path = checkpoint_path(source)
    if path is None:
        raise InputError(f"{source} is not a checkpoint file, nor {', nor '.join(shipped_weights())}.")
    try:
        checkpoint = load_safely(path)
    except PermissionError:
        raise
    except Exception as error:  # the unpickler fails in many ways on bytes that are not its own
        raise InputError(f"{source} is not a super-mamba checkpoint, or is damaged or cut off.") from error
    if not isinstance(checkpoint, dict):
        raise InputError(f"{source} is a PyTorch file, but not a super-mamba checkpoint.")
    if checkpoint.get("format") != FORMAT:
        checkpoint = {key: value for key, value in checkpoint.items() if key not in _DESCRIPTION}
        return _described(checkpoint)
    if checkpoint.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{source} has format version {checkpoint.get('format_version')}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade super-mamba."
        )
    if missing := {"config", "classes", "category_ids", "preprocessing", "state_dict", "meta"} - checkpoint.keys():
        raise InputError(f"{source} is incomplete: it lacks {', '.join(sorted(missing))}.")
    if not _is_well_formed(checkpoint):
        raise InputError(f"{source} is damaged: its config, classes, preprocessing or weights have the wrong form.")
    return migrated(checkpoint)


def read_checkpoint(source: str | Path) -> dict:
    """Read a checkpoint that describes its model, classes and preprocessing."""
    checkpoint = read_any_checkpoint(source)
    if not _is_well_formed(checkpoint):
        raise InputError(f"{source} is a PyTorch file, but not a super-mamba checkpoint, nor MMEngine's with a config.")
    return checkpoint


def read_detector(source: str | Path) -> dict:
    checkpoint = read_checkpoint(source)
    if is_classifier(checkpoint["config"]):
        raise InputError(f"{source} holds a classifier, which finds no boxes.")
    return checkpoint


def drop_training_parts(checkpoint: dict, model: nn.Module) -> None:
    """Leave in a checkpoint of `model` only what prediction needs."""
    checkpoint["state_dict"] = dict(without_training_parts(model, checkpoint["state_dict"]).state_dict())
    checkpoint["config"]["model"].pop("auxiliary", None)
    checkpoint.pop("ema_state_dict", None)
    checkpoint.pop("teacher", None)
