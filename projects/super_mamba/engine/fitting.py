"""Fitting a config to a dataset, and reading from a config what its model takes and finds."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

from mmengine import Config

from ..datasets.profile import DataProfile, profile_split
from ..errors import InputError
from ..identity import ClassIndex
from ..labels.scenes import Split
from ..media.preprocessing import Preprocessing
from .config import bands_key, nested_dicts

_OUR_DATASETS = "LabelledImages", "LabelledObjects"
_METRICS_WITH_LABEL_FILES = "BoxMetric", "DotaMetric", "CocoMetric"


def kind(part: dict) -> str:
    """Give a part's type without its scope."""
    name = part.get("type", "")
    return getattr(name, "__name__", str(name)).rpartition(".")[2]


def datasets_of(part: dict) -> Iterator[dict]:
    """Yield a loader's datasets, from inside any wrappers."""
    inner = [part["dataset"]] if "dataset" in part else part.get("datasets")
    if inner is None:
        yield part
    for child in inner or ():
        yield from datasets_of(child)


def _steps(loader: dict, *kinds: str) -> list[dict]:
    return [step for step in nested_dicts(loader) if kind(step) in kinds]


def needs_data(config: Config, stage: str) -> bool:
    """Whether the label files come from `data_root`, because `--data` gave it or because the config names none."""
    loader = config.get(f"{stage}_dataloader")
    return bool(loader) and (config.get("data_given") or not all(x.get("ann_file") for x in datasets_of(loader)))


def _as_the_pipeline_reads(config: Any, loader: dict, preprocessing: Preprocessing) -> Preprocessing:
    """Take in what MMDetection's own steps do: they read three bands as BGR, and resize."""
    is_stock = not _steps(loader, "LoadImage")
    if is_stock:
        is_grey = any(step.get("color_type") == "grayscale" for step in nested_dicts(loader))
        preprocessing = Preprocessing(1 if is_grey else 3)
    for step in _steps(loader, "Resize", "YOLOv5KeepRatioResize", "RandomResize")[:1]:
        sides = step.get("scale")
        sides = sides[-1] if isinstance(sides, list | tuple) and isinstance(sides[0], list | tuple) else sides
        if sides:
            sides = [sides] if isinstance(sides, int) else sides
            shortest = min(sides) if min(sides) < max(sides) else None
            preprocessing = replace(preprocessing, scale=1.0, longest_side=max(sides), shortest_side=shortest)
    settings = config["model"].get("data_preprocessor") or {}
    is_swapped = bool(settings.get("bgr_to_rgb") or settings.get("rgb_to_bgr"))
    return replace(preprocessing, bgr=is_stock != is_swapped and preprocessing.bands == 3)


def config_profile(config: Config, train: Split) -> DataProfile:
    """Find the classes, bands and scale for training a config on a split."""
    if not _steps(config.train_dataloader, "LoadImage") and (config.get("longest_side") or config.get("greyscale")):
        raise InputError("longest_side and greyscale need a pipeline that starts with LoadImage.")
    profile = profile_split(train, config.get("longest_side"), config.get("greyscale", False))
    return replace(
        profile, preprocessing=_as_the_pipeline_reads(config, config.train_dataloader, profile.preprocessing)
    )


def described_profile(config: Any, classes: list[str]) -> DataProfile:
    """Give the profile that a config was fitted to, or else what its own pipeline and model say."""
    if fitted := config.get("profile"):
        return DataProfile.of(fitted)
    loader = config.get("val_dataloader") or config.get("test_dataloader") or config.get("train_dataloader") or {}
    if _steps(loader, "LoadImage") and not _steps(config.get("train_dataloader") or loader, "LoadImage"):
        loader = config["train_dataloader"]
    names = {field.name for field in fields(Preprocessing)}
    settings = {key: value for step in _steps(loader, "LoadImage")[:1] for key, value in step.items() if key in names}
    preprocessing = _as_the_pipeline_reads(config, loader, Preprocessing(**settings))
    return DataProfile(classes, list(range(1, len(classes) + 1)), preprocessing)


def profile_of_run(runner: Any) -> DataProfile:
    return described_profile(runner.cfg, list(runner.train_dataloader.dataset.metainfo.get("classes", ())))


def fit_model(config: Config, profile: DataProfile) -> None:
    config.profile = profile.to_dict()
    for part in nested_dicts(config.model):
        if "backbone" in part and (profile.preprocessing.bands != 3 or bands_key(part["backbone"]) in part["backbone"]):
            part["backbone"][bands_key(part["backbone"])] = profile.preprocessing.bands
        if "num_classes" in part:
            part["num_classes"] = len(profile.classes)


def fit_pipelines(loader: dict, preprocessing: Preprocessing) -> None:
    for dataset in datasets_of(loader):
        kinds = [kind(step) for step in dataset.get("pipeline", ())]
        for step in _steps(dataset, "LoadImage"):
            step.update(preprocessing.to_dict())
            if [x for x in kinds if x != "LoadAnnotations"][1:2] in (["CropAroundObject"], ["CropObject"]):
                step["copy"] = False


def _require_the_files_order(split: Split, classes: list[str], part: dict) -> None:
    if list(map(ClassIndex(classes).find, split.category_ids)) != list(range(len(split.category_ids))):
        raise InputError(f"{kind(part)} counts classes in the order of {split.path}, and the model has {classes}.")


def fit_loader(loader: dict, profile: DataProfile, split: Split) -> None:
    """Point a loader at a split. Of several datasets, those that name their own label files keep them."""
    datasets = list(datasets_of(loader))
    for dataset in datasets:
        classes = profile.classes
        if len(datasets) == 1 or not dataset.get("ann_file"):
            if kind(dataset).endswith("CocoDataset"):
                _require_the_files_order(split, profile.classes, dataset)
                classes = [*split.category_ids, *classes[len(split.category_ids) :]]
                dataset["data_prefix"] = dict(img=str(split.path.parent))
            elif kind(dataset) not in _OUR_DATASETS:
                raise InputError(f"--data gives COCO files, which {kind(dataset)} does not read.")
            dataset.update(ann_file=str(split.path), data_root=None)
        dataset["metainfo"] = dict(classes=classes)
    fit_pipelines(loader, profile.preprocessing)


def require_own_classes(loader: dict, profile: DataProfile) -> None:
    """Give our datasets the model's classes. Another dataset that names classes must name those, in their order."""
    for dataset in datasets_of(loader):
        named = list((dataset.get("metainfo") or {}).get("classes", profile.classes))
        if kind(dataset) in _OUR_DATASETS:
            dataset["metainfo"] = dict(classes=profile.classes)
        elif list(map(ClassIndex(profile.classes).find, named)) != list(range(len(named))):
            raise InputError(f"The config's {kind(dataset)} has the classes {named}, and the model {profile.classes}.")


def fit_evaluator(evaluator: Any, profile: DataProfile, split: Split) -> None:
    for metric in nested_dicts(evaluator):
        if kind(metric) == "CocoMetric":
            _require_the_files_order(split, profile.classes, metric)
        if kind(metric) in _METRICS_WITH_LABEL_FILES:
            metric["ann_file"] = str(split.path)
