"""Fitting a config to a dataset."""

import statistics
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from mmengine import Config

from ..configs import bands_key, kind, nested_dicts, parts_of_kind
from ..datasets.pipeline_reading import as_the_pipeline_reads, described_profile, loading_settings, reverses_colours
from ..datasets.profile import DataProfile, profile_split, require_bands, scene_size
from ..datasets.scaling import choose_crop_size
from ..errors import InputError
from ..identity import ClassIndex
from ..labels.scenes import Split
from ..media.preprocessing import Preprocessing

IMAGE_SETTINGS = "scale", "longest_side", "greyscale"
_OUR_DATASETS = "LabelledImages", "LabelledObjects"
_METRICS_WITH_LABEL_FILES = "BoxMetric", "DotaMetric", "PointMetric", "CocoMetric"


def datasets_of(part: dict) -> Iterator[dict]:
    """Yield a loader's datasets, from inside any wrappers."""
    inner = [part["dataset"]] if "dataset" in part else part.get("datasets")
    if inner is None:
        yield part
    for child in inner or ():
        yield from datasets_of(child)


def needs_data(config: Config, stage: str) -> bool:
    """Whether the label files come from `data_root`, because `--data` gave it or because the config names none."""
    loader = config.get(f"{stage}_dataloader")
    return bool(loader) and (config.get("data_given") or not all(x.get("ann_file") for x in datasets_of(loader)))


def stated_loading(config: Config) -> dict[str, Any]:
    """Give the settings that the user wrote into `LoadImage`. In a run's saved config, they came from its data."""
    return {} if config.get("profile") else loading_settings(config.train_dataloader)


def config_profile(config: Config, train: Split) -> DataProfile:
    """Find the classes, bands and scale for training a config on a split."""
    given = [name for name in IMAGE_SETTINGS if config.get(name)]
    if given and not parts_of_kind(config.train_dataloader, "LoadImage"):
        raise InputError(f"{given[0]} needs a pipeline that starts with LoadImage.")
    stated = stated_loading(config)
    for name in stated.keys() & given:
        if stated[name] != config[name]:
            raise InputError(f"{name} is {config[name]}, and LoadImage's is {stated[name]}. Give one of them.")
    scale = stated.get("scale", config.get("scale"))
    longest_side = stated.get("longest_side", config.get("longest_side"))
    if scale is not None and (longest_side or not isinstance(scale, int | float) or not 0 < scale <= 16):
        raise InputError(f"scale is {scale!r}. It should be above 0 and at most 16, and cannot go with longest_side.")
    if config.get("greyscale") and stated.get("bands", 1) != 1:
        raise InputError(f"greyscale=True makes one band, and LoadImage has bands={stated['bands']}.")
    profile = profile_split(train, longest_side, config.get("greyscale", False), scale)
    preprocessing = replace(profile.preprocessing, **stated)
    require_bands(train, profile.preprocessing.bands, preprocessing)
    return replace(profile, preprocessing=as_the_pipeline_reads(config, config.train_dataloader, preprocessing))


def profile_of_run(runner: Any) -> DataProfile:
    return described_profile(runner.cfg, list(runner.train_dataloader.dataset.metainfo.get("classes", ())))


def fit_model(config: Config, profile: DataProfile) -> None:
    config.profile = profile.to_dict()
    for part in nested_dicts(config.model):
        if "backbone" in part and (profile.preprocessing.bands != 3 or bands_key(part["backbone"]) in part["backbone"]):
            part["backbone"][bands_key(part["backbone"])] = profile.preprocessing.bands
        if "num_classes" in part:
            part["num_classes"] = len(profile.classes)


def fit_pipelines(config: Config, stage: str, preprocessing: Preprocessing) -> None:
    """Make a loader's `LoadImage` steps give what a network with this preprocessing takes."""
    loading = preprocessing.colours_reversed_if(reverses_colours(config))
    for dataset in datasets_of(config[f"{stage}_dataloader"]):
        kinds = [kind(step) for step in dataset.get("pipeline", ())]
        for step in parts_of_kind(dataset, "LoadImage"):
            step.update(asdict(loading))
            if [x for x in kinds if not x.endswith("Annotations")][1:2] in (["CropAroundObject"], ["CropObject"]):
                step["before_crop"] = True


def fit_crops(config: Config, train: Split, preprocessing: Preprocessing) -> int | None:
    """Give each crop that has no size the one that the objects need, and return that."""
    unsized = [step for step in parts_of_kind(config.train_dataloader, "CropAroundObject") if not step.get("size")]
    if not unsized:
        return None
    scale = statistics.median(preprocessing.scale_for(*scene_size(scene)) for scene in train.scenes[:100])
    size = choose_crop_size(train, scale)
    for step in unsized:
        step["size"] = size
    return size


def add_coarse_level(config: Config) -> list[int] | None:
    """Give the head a level for large objects, if the config allows that and has a map to spare. Give the strides."""
    head = config.model.get("bbox_head", {}).get("head_module", {})
    is_given = any(key.endswith("featmap_strides") for key, _ in config.get("cfg_options", []))
    if (
        not config.get("fit_levels")
        or is_given
        or len(head.get("in_channels", ())) <= len(head.get("featmap_strides", ()))
    ):
        return None
    head.featmap_strides = [*head.featmap_strides, 2 * head.featmap_strides[-1]]
    return head.featmap_strides


def _require_the_files_order(split: Split, classes: list[str], part: dict) -> None:
    if list(map(ClassIndex(classes).find, split.category_ids)) != list(range(len(split.category_ids))):
        raise InputError(f"{kind(part)} counts classes in the order of {split.path}, and the model has {classes}.")


def fit_loader(config: Config, stage: str, profile: DataProfile, split: Split) -> None:
    """Point a loader at a split. Of several datasets, those that name their own label files keep them."""
    datasets = list(datasets_of(config[f"{stage}_dataloader"]))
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
    fit_pipelines(config, stage, profile.preprocessing)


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
