"""Checking a dataset before training, and fitting the config to it."""

from dataclasses import replace

import numpy as np
from mmengine import Config

from ..checkpoints.format import FORMAT
from ..configs import is_classifier, is_oriented, kind, parts_of_kind
from ..console import console
from ..datasets.leaks import leak_warnings, split_fingerprints
from ..datasets.profile import DataProfile, check_images, require_bands, require_known_classes
from ..datasets.scaling import CROP_SIZE, object_sides
from ..engine.fitting import (
    add_coarse_level,
    config_profile,
    fit_crops,
    fit_loader,
    fit_model,
    fit_pipelines,
    needs_data,
    stated_loading,
)
from ..errors import InputError
from ..labels.coco_file import read_split
from ..labels.outlines import check_oriented_labels
from ..labels.scenes import Split
from .runs import config_split, fit_scoring
from .starting_point import Start


def _name_leaks(train: Split, val: Split | None, start: Start | None) -> None:
    """Name the held-out images that the model learns from, or has learned from."""
    in_train = set(split_fingerprints(train).values())
    learned_before = set(start[1].get("training_images", [])) - in_train if start else set()
    test_file = train.path.with_name("test.json")
    for split in filter(None, [val, read_split(test_file) if test_file.is_file() else None]):
        images = split_fingerprints(split)
        warnings = leak_warnings(images, in_train, f"of {split.path} are also in train")
        if start:
            warnings += leak_warnings(images, learned_before, f"of {split.path} are among {start[0]}'s training images")
        for warning in warnings:
            console.print(warning)


def _name_empty_boxes(split: Split) -> None:
    names = [scene.path.name for scene in split.scenes for box in scene.boxes if not scene.inside(box)]
    if names:
        console.print(
            f"Warning: {len(names)} boxes of {split.path} have no area to train on. The first is in {names[0]}."
        )


def _starting_profile(config: Config, train: Split, start: Start | None) -> DataProfile:
    """Give the data's own profile, or that of weights that the run must keep the classes and bands of."""
    profile = config_profile(config, train)
    if not start or "classes" not in start[1] or (config.get("fine_tune") and not config.get("resume")):
        return profile
    if start[1].get("format") != FORMAT and not config.get("resume"):
        return profile
    stored = DataProfile.of(start[1])
    if is_classifier(start[1]["config"]) and not is_classifier(config):  # its encoder knows no classes
        stored = replace(profile, preprocessing=stored.preprocessing)
    bands = stored.preprocessing.bands
    require_known_classes(train, stored.classes, start[0])
    require_bands(train, check_images(train, bands), stored.preprocessing)
    if config.get("greyscale") and bands != 1:
        raise InputError(f"greyscale=True makes one band, and {start[0]} takes {bands}.")
    if stated_loading(config).get("bands", bands) != bands:
        raise InputError(f"LoadImage has bands={profile.preprocessing.bands}, and {start[0]} takes {bands}.")
    return (
        stored if config.get("resume") else replace(stored, preprocessing=replace(profile.preprocessing, bands=bands))
    )


def _fit_to_objects(config: Config, train: Split, profile: DataProfile, start: Start | None) -> None:
    """Choose the crops and the levels. Say in one line what was chosen, as the options that would override it."""
    crop_size = fit_crops(config, train, profile.preprocessing)
    choices = []
    stated = stated_loading(config)
    is_sized = any(config.get(name) or name in stated for name in ("scale", "longest_side"))
    if parts_of_kind(config.train_dataloader, "LoadImage") and not is_sized:
        choices.append(f"scale={profile.preprocessing.scale:g}")
    kinds = [kind(step) for step in config.train_dataloader.dataset.get("pipeline", ())]
    if crop_size and "CropAroundObject" in kinds:
        choices.append(f"train_dataloader.dataset.pipeline.{kinds.index('CropAroundObject')}.size={crop_size}")
    has_own_layers = start is None or config.get("starts_from_base")
    if has_own_layers and (crop_size or 0) > CROP_SIZE and (strides := add_coarse_level(config)):
        choices.append(f"model.bbox_head.head_module.featmap_strides={','.join(map(str, strides))}")
    if choices and not config.get("resume"):
        low, high = np.percentile(object_sides(train), [5, 95])
        console.print(f"Chosen for objects of {low:.0f} to {high:.0f} px: --cfg-options {' '.join(choices)}")


def fit_to_data(config: Config, start: Start | None) -> None:
    """Check the train and val splits, and set the config's files, classes, bands, scale and crops."""
    train = config_split(config, "train")
    for note in check_oriented_labels(train, needs_angles=True) if is_oriented(config) else ():
        console.print(note)
    profile = _starting_profile(config, train, start)
    val = config_split(config, "val") if needs_data(config, "val") else None
    if val:
        object_sides(val)
        fit_scoring(config, "val", val, profile, train.path)
    elif config.get("val_dataloader"):
        fit_pipelines(config, "val", profile.preprocessing)
    _name_empty_boxes(train)
    _name_leaks(train, val, start)
    _fit_to_objects(config, train, profile, start)
    fit_loader(config, "train", profile, train)
    fit_model(config, profile)
