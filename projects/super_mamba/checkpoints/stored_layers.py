"""The rule for a config that meets a checkpoint.

The checkpoint brings its layers. The config gives the data, the recipe and `test_cfg`. So weights go on working under
their config's name, whatever becomes of that config's layers.
"""

from pathlib import Path
from typing import Any

from mmengine import Config

from ..configs import bands_key, building, differences, kind
from ..errors import InputError
from .stored_model import stored_model_config

_OUR_DETECTORS = "SmallObjectDetector", "PGIDetector"
_OUR_HEADS = {"SmallObjectHead", "OrientedHead"}
# Settings that stand among the layers', and belong to the recipe.
_RECIPE = "frozen_stages", "norm_eval", "with_cp", "drop_path_rate", "init_cfg"


def _with_recipe(stored: Any, configured: Any) -> Any:
    """Give a stored part, with the recipe's settings from the config's part of the same kind."""
    if not isinstance(stored, dict) or not isinstance(configured, dict):
        return stored
    own = {key: value for key, value in configured.items() if key in _RECIPE and kind(stored) == kind(configured)}
    return {key: value for key, value in stored.items() if key not in _RECIPE} | own


def _is_same_kind(part: dict, stored: dict, is_fine_tuning: bool) -> bool:
    """Fine-tuning also moves weights between our upright and oriented heads."""
    return kind(part) == kind(stored) or (is_fine_tuning and {kind(part), kind(stored)} == _OUR_HEADS)


def _with_stored_layers(model: dict, stored: dict, is_fine_tuning: bool) -> dict:
    merged = dict(model) | {name: _with_recipe(stored.get(name), model.get(name)) for name in ("backbone", "neck")}
    if bands_key(model["backbone"]) in model["backbone"]:
        merged["backbone"][bands_key(stored["backbone"])] = model["backbone"][bands_key(model["backbone"])]

    head = model["bbox_head"]
    has_same_head = _is_same_kind(head, stored["bbox_head"], is_fine_tuning)
    if has_same_head and "head_module" in head:
        merged["bbox_head"] = dict(
            head, head_module=_with_recipe(stored["bbox_head"]["head_module"], head["head_module"])
        )
        merged["bbox_head"]["head_module"]["num_classes"] = head["head_module"]["num_classes"]
    elif not has_same_head:  # its losses and its assigner suit no other head
        merged |= dict(bbox_head=stored["bbox_head"], train_cfg=stored.get("train_cfg"))

    if model.get("auxiliary") and "in_channels" in (merged["neck"] or {}):  # it takes the maps that the neck takes
        merged["auxiliary"] = dict(model["auxiliary"], in_channels=merged["neck"]["in_channels"])
    normalisation = {key: x for key, x in (stored.get("data_preprocessor") or {}).items() if key in ("mean", "std")}
    if model.get("data_preprocessor"):
        merged["data_preprocessor"] = dict(model["data_preprocessor"], **normalisation)
    return merged


def has_layers_of(config: Config, checkpoint: dict) -> bool:
    """Whether a config's own layers are those of one of our detectors' checkpoints. Its head may add coarser levels."""
    if kind(config.model) not in _OUR_DETECTORS:
        return False
    model = config.model.to_dict()
    merged = _with_stored_layers(model, checkpoint["config"]["model"], is_fine_tuning=True)
    stored_head = merged["bbox_head"]["head_module"]
    strides = list(model["bbox_head"].get("head_module", {}).get("featmap_strides", ()))
    if strides[: len(stored_head["featmap_strides"])] == list(stored_head["featmap_strides"]):
        merged["bbox_head"] = dict(merged["bbox_head"], head_module=dict(stored_head, featmap_strides=strides))
    return not any(differences(merged, model, "model"))


def bring_layers(config: Config, checkpoint: dict, source: str | Path, is_training: bool) -> list[str]:
    """Put a checkpoint's layers into a config for one of our detectors, and give the settings that this changes.

    Any other model is built as its config says, as in MMDetection.
    """
    stored = checkpoint.get("config", {}).get("model", {})
    if kind(config.model) not in _OUR_DETECTORS or kind(stored) not in _OUR_DETECTORS:
        return []
    model = config.model.to_dict()
    is_fine_tuning = bool(config.get("fine_tune")) and not config.get("resume")
    for part in ("backbone", "bbox_head") if is_training else ():
        if not _is_same_kind(model[part], stored[part], is_fine_tuning):
            raise InputError(
                f"{source} holds another model than the config describes: its {part} is a {kind(stored[part])}, and "
                f"the config's a {kind(model[part])}."
            )
    with building("a model", source):
        merged = _with_stored_layers(model, stored_model_config(checkpoint, source), is_fine_tuning)
    changed = list(differences(merged, model, "model"))
    for option, _ in config.get("cfg_options", []):
        if any(f"{name}.".startswith(f"{option}.") or option.startswith(f"{name}.") for name in changed):
            raise InputError(f"{option} cannot be changed, since {source} brings its own layers.")
    config.model = merged
    return changed
