"""A split's COCO file as an MMDetection dataset."""

from pathlib import Path

import numpy as np
from mmdet.datasets import BaseDetDataset
from mmdet.registry import DATASETS

from .labels import read_split


@DATASETS.register_module()
class LabelledImages(BaseDetDataset):
    """Labels are indices into `metainfo["classes"]`, matched by name. Images without objects are kept."""

    def load_data_list(self) -> list[dict]:
        labels = {name: label for label, name in enumerate(self.metainfo["classes"])}
        scenes = read_split(Path(self.ann_file)).scenes
        self.class_counts = np.zeros((len(scenes), len(labels)), np.int32)  # objects in each image
        records = []
        for index, scene in enumerate(scenes):
            instances = []
            for box in scene.boxes:
                if corners := scene.inside(box):
                    instances.append(dict(bbox=corners, bbox_label=labels[box.name], ignore_flag=box.ignored))
                    self.class_counts[index, labels[box.name]] += not box.ignored
            records.append(dict(img_id=index, img_path=str(scene.path), partner=scene.partner, instances=instances))
        self.class_weights = self.class_counts.sum(0).clip(min=1) ** -0.5  # an object's chance to be a crop's subject
        return records

    def get_data_info(self, idx: int) -> dict:
        return {**super().get_data_info(idx), "class_weights": self.class_weights}

    def __getitem__(self, idx: int | tuple[int, int]) -> dict:
        """With a seed beside the index, the augmentation is the same whichever worker does it, and after a resume."""
        if isinstance(idx, tuple):
            idx, seed = idx
            np.random.seed(seed)
        return super().__getitem__(idx)
