"""A split's COCO file as an MMDetection dataset."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmdet.datasets import BaseDetDataset
from mmdet.datasets.transforms import LoadAnnotations
from mmdet.registry import DATASETS
from mmengine.dataset import Compose

from ..identity import ClassIndex, distinct_classes
from ..labels.coco_file import shared_split
from ..labels.outlines import label_quads
from ..labels.scenes import Box, Scene
from ..structures import Instances
from .profile import scene_size
from .transforms import CropAroundObject, LoadImage, LoadOrientedAnnotations

FRAME_SIDE = 1024  # a large scene counts as several frames of about this side, in its own pixels
MIXED_DRAWS = 256  # the sampler mixes the patches of large scenes over this many draws, so no more wait in memory


class Draw(int):
    """An image's index, as any dataset takes it, with the seed of one training sample.

    In our datasets, the sample's augmentation depends on `seed` alone, whichever worker does it, and after a resume.
    `later_seeds` are those of the same image's draws that this worker is about to be asked for.
    """

    seed: int
    later_seeds: tuple[int, ...]

    def __new__(cls, image: int, seed: int = 0, later_seeds: tuple[int, ...] = ()) -> "Draw":
        draw = super().__new__(cls, image)
        draw.seed = seed
        draw.later_seeds = later_seeds
        return draw


class Contents(NamedTuple):
    """What a sampler needs to know of a dataset."""

    class_weights: np.ndarray  # an object's chance to be a crop's subject, by its class
    frame_counts: np.ndarray  # each image's size in frames
    holdings: list[np.ndarray]  # for each image, the summed class weights of each of its frames that has objects

    def cumulative_chances(self) -> np.ndarray:
        least = self.class_weights.min()  # an empty image counts as one object of the commonest class
        return np.cumsum([max(weights.sum(), least) for weights in self.holdings])


def _draw(cumulative_chances: np.ndarray) -> int:
    return int(np.searchsorted(cumulative_chances, np.random.random() * cumulative_chances[-1]))


def _pseudo_record(scene: Scene, objects: Instances) -> dict:
    rows = zip(objects.boxes.tolist(), objects.labels.tolist(), objects.ignored.tolist(), objects.polygons, strict=True)
    instances = [
        dict(bbox=box, bbox_label=label, ignore_flag=flag, quad=quad.ravel()) for box, label, flag, quad in rows
    ]
    return dict(img_path=str(scene.path), width=scene.width, height=scene.height, instances=instances)


def instances_of(record: dict) -> Instances:
    """Give the labelled objects in MMDetection's record of an image."""
    entries = record.get("instances", [])
    ignored = [entry.get("ignore_flag", False) for entry in entries]
    return Instances.of([x["bbox"] for x in entries], [x["bbox_label"] for x in entries], ignored=ignored)


def contents_of(records: Sequence[dict], class_count: int = 1, class_weights: np.ndarray | None = None) -> Contents:
    """Describe MMDetection's records of images."""
    by_image = [objects[~objects.ignored] for objects in map(instances_of, records)]
    class_counts = np.bincount(np.concatenate([objects.labels for objects in by_image]), minlength=class_count)
    contents = Contents(
        class_counts.clip(min=1) ** -0.5 if class_weights is None else class_weights, np.empty(len(records), int), []
    )
    for index, (record, objects) in enumerate(zip(records, by_image, strict=True)):
        size = record.get("width", FRAME_SIDE), record.get("height", FRAME_SIDE)
        contents.frame_counts[index], frames = _frames(size, objects)
        weights = np.bincount(frames, contents.class_weights[objects.labels])
        contents.holdings.append(weights[weights > 0])
    return contents


def _frames(size: tuple[int, int], objects: Instances) -> tuple[int, np.ndarray]:
    """Give the number of frames in a scene, and the one that holds each object's centre."""
    extent = np.array(size)
    counts = (extent / FRAME_SIDE).round().clip(min=1).astype(int)
    places = (objects.centres * counts // extent).astype(int).clip(0, counts - 1)
    return counts.prod(), places[:, 1] * counts[0] + places[:, 0]


def _with_quads(instances: list[dict], boxes: list[Box], size: tuple[int, int]) -> list[dict]:
    """Give each of an image's entries its oriented box, cut to the image. Leave out those that lie outside it."""
    objects = Instances.of(label_quads(boxes, as_rectangles=True), np.zeros(len(boxes))).clipped(size)
    rows = zip(instances, objects.quads.reshape(-1, 8).tolist(), objects.areas, strict=True)
    return [dict(entry, quad=quad) for entry, quad, area in rows if area > 0]


@DATASETS.register_module()
class LabelledImages(BaseDetDataset):
    """Labels are indices into `metainfo["classes"]`, matched by name, and by default the file's own classes.

    Images without objects are kept, unless `filter_cfg` has `filter_empty_gt`.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._cut_ahead: dict[tuple[int, int], dict] = {}
        self._pseudo_labelled: list[dict] = []
        super().__init__(*args, **kwargs)

    def load_data_list(self) -> list[dict]:
        split = shared_split(Path(self.ann_file))
        labels = ClassIndex(self._metainfo.setdefault("classes", distinct_classes(split.category_ids)))
        folder = self.data_prefix.get("img")
        is_oriented = any(isinstance(step, LoadOrientedAnnotations) for step in self.pipeline.transforms)
        records = []
        for scene in split.scenes:
            if folder:
                scene = replace(scene, path=Path(folder, scene.file_name))
            width, height = scene_size(scene)
            boxes = [(box, corners) for box in scene.boxes if (corners := scene.inside(box))]
            instances = [dict(bbox=x, bbox_label=labels[box.name], ignore_flag=box.ignored) for box, x in boxes]
            if is_oriented:
                instances = _with_quads(instances, [box for box, _ in boxes], (width, height))
            image = dict(img_id=scene.id, img_path=str(scene.path), partner=scene.partner, width=width, height=height)
            records.append(dict(image, instances=instances))
        return records

    def filter_data(self) -> list[dict]:
        settings = {} if self.test_mode else dict(self.filter_cfg or {})
        needs_objects = settings.pop("filter_empty_gt", False)
        least_side = settings.pop("min_size", 0)
        if settings:
            raise ValueError(f"filter_cfg has {min(settings)}, which is not supported")
        records = [x for x in self.data_list if x["instances"] or not needs_objects]
        return [record for record in records if min(record["width"], record["height"]) >= least_side]

    def full_init(self) -> None:
        if not self._fully_initialized:
            super().full_init()
            records = [BaseDetDataset.get_data_info(self, index) for index in range(len(self))]
            self.contents = contents_of(records, len(self.metainfo["classes"]))

    def get_data_info(self, idx: int) -> dict:
        return {**super().get_data_info(int(idx)), "class_weights": self.contents.class_weights}

    @cached_property
    def steps_before_crop(self) -> list[Any]:
        """The pipeline's steps before its crop, if it has one and they only load."""
        steps = list(takewhile(lambda step: isinstance(step, LoadImage | LoadAnnotations), self.pipeline.transforms))
        following = self.pipeline.transforms[len(steps) :][:1]
        crops = steps and isinstance(steps[0], LoadImage) and following and isinstance(following[0], CropAroundObject)
        return steps if crops else []

    @cached_property
    def _loading_steps(self) -> list[Any]:
        """Those steps, if they load from a cache that holds every image."""
        steps = self.steps_before_crop
        records = map(self.get_data_info, range(len(self)))
        return steps if steps and steps[0].can_keep((record["width"], record["height"]) for record in records) else []

    def preload(self) -> None:
        """Decode every image now, if the cache has room for them all. Workers that are forked later share them."""
        for load in self._loading_steps[:1]:
            for index in range(len(self)):
                load(self.get_data_info(index))

    @cached_property
    def _cumulative_chances(self) -> np.ndarray:
        return self.contents.cumulative_chances()

    def set_pseudo_labels(self, labelled: Sequence[tuple[Scene, Instances]], share: float) -> None:
        """Take a `share` of the crops from these images, with a model's boxes as their labels. They stay in memory."""
        self._pseudo_labelled = []  # first, to free the last ones
        self._cut_ahead.clear()
        records = [_pseudo_record(scene, objects) for scene, objects in labelled]
        if not any(not entry["ignore_flag"] for record in records for entry in record["instances"]):
            return  # background alone would teach the model to find nothing
        # The labels' own weights, by which a class that the model seldom finds does not fill the crops.
        weights = self.contents.class_weights
        self._pseudo_chances = contents_of(records, class_weights=weights).cumulative_chances()
        self._pseudo_labelled = [self._loaded(dict(x, class_weights=weights, is_cached=False)) for x in records]
        self._pseudo_share = share

    def _loaded(self, record: dict) -> dict:
        for step in self.steps_before_crop:
            record = step(record)
        return record

    def _takes_pseudo_labels(self) -> bool:
        return bool(self._pseudo_labelled) and np.random.random() < self._pseudo_share

    def _load_pseudo_labelled(self) -> dict:
        return dict(self._pseudo_labelled[_draw(self._pseudo_chances)])

    def _load_another(self) -> dict:
        """Load an image for a mosaic, chosen by the objects that it holds."""
        if self._takes_pseudo_labels():
            return self._load_pseudo_labelled()
        return self._loaded(self.get_data_info(_draw(self._cumulative_chances)))

    def prepare_data(self, idx: int) -> Any:
        is_pseudo_labelled = self._takes_pseudo_labels()
        record = self._load_pseudo_labelled() if is_pseudo_labelled else self.get_data_info(idx)
        if self._loading_steps:
            record["load_another"] = self._load_another
        steps = self.pipeline.transforms[len(self.steps_before_crop) if is_pseudo_labelled else 0 :]
        return Compose(steps)(record)

    def _sample(self, image: int, seed: int) -> dict:
        np.random.seed(seed)
        return super().__getitem__(image)

    def __getitem__(self, idx: int) -> dict:
        """While a large scene is decoded for one draw, the patches of its later draws are cut too."""
        if not isinstance(idx, Draw):
            return super().__getitem__(idx)
        image = int(idx)
        if (image, idx.seed) in self._cut_ahead:
            return self._cut_ahead.pop((image, idx.seed))
        for seed in idx.later_seeds:
            sample = self._cut_ahead[image, seed] = self._sample(image, seed)
            sample.pop("instances", None)  # all of the scene's, which can outweigh the patch
        return self._sample(image, idx.seed)
