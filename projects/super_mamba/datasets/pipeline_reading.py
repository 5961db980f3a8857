"""Reading from a config what its pipeline does to images, and so what its network takes."""

from dataclasses import fields, replace
from typing import Any

from ..configs import nested_dicts, parts_of_kind
from ..media.preprocessing import Preprocessing
from .profile import DataProfile


def reverses_colours(config: Any) -> bool:
    """Whether the model's own preprocessor reverses the order of an image's three bands."""
    settings = config["model"].get("data_preprocessor") or {}
    return bool(settings.get("bgr_to_rgb") or settings.get("rgb_to_bgr"))


def loading_settings(loader: dict) -> dict[str, Any]:
    """Give the settings of `Preprocessing` that a loader's `LoadImage` states."""
    names = {field.name for field in fields(Preprocessing)}
    return {key: step[key] for step in parts_of_kind(loader, "LoadImage")[:1] for key in names & step.keys()}


def as_the_pipeline_reads(config: Any, loader: dict, preprocessing: Preprocessing) -> Preprocessing:
    """Take in what MMDetection's own steps do: they read three bands as BGR, and resize."""
    is_stock = not parts_of_kind(loader, "LoadImage")
    if is_stock:
        is_grey = any(step.get("color_type") == "grayscale" for step in nested_dicts(loader))
        preprocessing = Preprocessing(1 if is_grey else 3, bgr=True)
    for step in parts_of_kind(loader, "Resize", "YOLOv5KeepRatioResize", "RandomResize")[:1]:
        sides = step.get("scale")
        sides = sides[-1] if isinstance(sides, list | tuple) and isinstance(sides[0], list | tuple) else sides
        if sides:
            sides = [sides] if isinstance(sides, int) else sides
            shortest = min(sides) if min(sides) < max(sides) else None
            preprocessing = replace(preprocessing, scale=1.0, longest_side=max(sides), shortest_side=shortest)
    return preprocessing.colours_reversed_if(reverses_colours(config))


def described_profile(config: Any, classes: list[str]) -> DataProfile:
    """Give the profile that a config was fitted to, or else what its own pipeline and model say."""
    if fitted := config.get("profile"):
        return DataProfile.of(fitted)
    loader = config.get("val_dataloader") or config.get("test_dataloader") or config.get("train_dataloader") or {}
    if parts_of_kind(loader, "LoadImage") and not parts_of_kind(config.get("train_dataloader") or loader, "LoadImage"):
        loader = config["train_dataloader"]
    preprocessing = as_the_pipeline_reads(config, loader, Preprocessing(**loading_settings(loader)))
    return DataProfile(classes, list(range(1, len(classes) + 1)), preprocessing)
