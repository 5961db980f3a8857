"""A split's COCO file as an MMDetection dataset."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mmdet.datasets import BaseDetDataset
from mmdet.registry import DATASETS

from ..identity import ClassIndex
from ..labels.coco_file import shared_split
from .profile import scene_size

FRAME_SIDE = 1024  # a large scene counts as several frames of about this side, in its own pixels
MIXED_DRAWS = 256  # the sampler mixes the patches of large scenes over this many draws, so no more wait in memory


class Draw(NamedTuple):
    """One training sample. Its augmentation depends on `seed` alone, whichever worker does it, and after a resume."""

    image: int
    seed: int
    later_seeds: tuple[int, ...] = ()  # of the same image's draws that this worker is about to be asked for


def _frames(size: tuple[int, int], corners: np.ndarray) -> tuple[int, np.ndarray]:
    """How many frames the scene is, and the one that holds each object's centre."""
    extent = np.array(size)
    counts = (extent / FRAME_SIDE).round().clip(min=1).astype(int)
    places = ((corners[:, :2] + corners[:, 2:]) / 2 * counts // extent).astype(int)
    return counts.prod(), places[:, 1] * counts[0] + places[:, 0]


@DATASETS.register_module()
class LabelledImages(BaseDetDataset):
    """Labels are indices into `metainfo["classes"]`, matched by name. Images without objects are kept.

    For the sampler, `frame_counts` is each image's size in frames, and `holdings` has an array for each image: the
    summed class weights of each of its frames that has objects.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._cut_ahead: dict[tuple[int, int], dict] = {}
        super().__init__(*args, **kwargs)

    def load_data_list(self) -> list[dict]:
        labels = ClassIndex(self.metainfo["classes"])
        records, objects = [], []
        scenes = shared_split(Path(self.ann_file)).scenes
        for index, scene in enumerate(scenes):
            boxes = [(corners, labels[box.name], box.ignored) for box in scene.boxes if (corners := scene.inside(box))]
            instances = [dict(bbox=corners, bbox_label=label, ignore_flag=flag) for corners, label, flag in boxes]
            records.append(dict(img_id=index, img_path=str(scene.path), partner=scene.partner, instances=instances))
            objects.append(np.reshape([(*corners, label) for corners, label, flag in boxes if not flag], (-1, 5)))
        class_counts = np.bincount(np.concatenate(objects)[:, 4].astype(int), minlength=len(labels.classes))
        self.class_weights = class_counts.clip(min=1) ** -0.5  # an object's chance to be a crop's subject
        self.frame_counts, self.holdings = np.empty(len(scenes), int), []
        self.sizes = list(map(scene_size, scenes))
        for index, (size, rows) in enumerate(zip(self.sizes, objects, strict=True)):
            self.frame_counts[index], frames = _frames(size, rows[:, :4])
            weights = np.bincount(frames, self.class_weights[rows[:, 4].astype(int)])
            self.holdings.append(weights[weights > 0])
        return records

    def get_data_info(self, idx: int) -> dict:
        return {**super().get_data_info(idx), "class_weights": self.class_weights}

    def _sample(self, image: int, seed: int) -> dict:
        np.random.seed(seed)
        return super().__getitem__(image)

    def __getitem__(self, idx: int | Draw) -> dict:
        """While a large scene is decoded for one draw, the patches of its later draws are cut too."""
        if not isinstance(idx, Draw):
            return super().__getitem__(idx)
        if (idx.image, idx.seed) in self._cut_ahead:
            return self._cut_ahead.pop((idx.image, idx.seed))
        for seed in idx.later_seeds:
            sample = self._cut_ahead[idx.image, seed] = self._sample(idx.image, seed)
            del sample["instances"]  # all of the scene's, which can outweigh the patch
        return self._sample(idx.image, idx.seed)
