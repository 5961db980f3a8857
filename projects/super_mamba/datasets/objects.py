"""A detection dataset's objects as samples for a classifier."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from mmcv.transforms import BaseTransform
from mmdet.registry import DATASETS, TRANSFORMS
from mmengine.registry import FUNCTIONS
from torchvision.transforms import v2

from ..media.preprocessing import in_fours
from ..media.stretch import MID_GREY
from .dataset import LabelledImages


@DATASETS.register_module()
class LabelledObjects(LabelledImages):
    """A sample for each object that is not ignored."""

    def load_data_list(self) -> list[dict]:
        images = super().load_data_list()
        whole = dict(width=1, height=1)  # to the sampler, no object's image is a large scene
        return [
            image | whole | dict(instances=[x]) for image in images for x in image["instances"] if not x["ignore_flag"]
        ]


@TRANSFORMS.register_module()
class CropObject(BaseTransform):
    """A square around the sample's object, resized to `size`.

    Its side is the object's longer side times a factor in the range `context`. It moves off the object's centre by up
    to `shift` of the room that this leaves, and is mirrored in `flip` of cases.
    """

    def __init__(
        self, size: int = 224, context: tuple[float, float] = (1.5, 1.5), shift: float = 0, flip: float = 0
    ) -> None:
        self.size = size
        self.context = context
        self.shift = shift
        self.flip = flip

    def transform(self, results: dict) -> dict:
        (instance,) = results["instances"]
        low, high = np.reshape(instance["bbox"], (2, 2))
        side = (high - low).max() * np.random.uniform(*self.context)
        centre = (low + high + self.shift * np.random.uniform(-1, 1, 2) * (side - (high - low))) / 2
        steps = side / self.size * np.array([-1 if np.random.random() < self.flip else 1, 1])
        # From the crop's pixels to the image's. Boxes count from pixel edges, and OpenCV from pixel centres.
        matrix = np.column_stack([np.diag(steps), centre - 0.5 - steps * (self.size - 1) / 2])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        grey = (MID_GREY,) * 4
        parts = [
            cv2.warpAffine(x, matrix, (self.size,) * 2, flags=flags, borderValue=grey) for x in in_fours(results["img"])
        ]
        return results | dict(img=np.dstack(parts), label=instance["bbox_label"])


@FUNCTIONS.register_module()
def stack_objects(crops: Sequence[dict], mixup: float = 0, cutmix: float = 0) -> dict:
    """A batch goes through mixup or CutMix, by even chance. Each setting is a beta distribution's alpha, or 0."""
    images = torch.from_numpy(np.stack([crop["img"] for crop in crops])).permute(0, 3, 1, 2)
    labels = torch.tensor([crop["label"] for crop in crops])
    classes = len(crops[0]["class_weights"])
    mixers = [kind(alpha=x, num_classes=classes) for kind, x in ((v2.MixUp, mixup), (v2.CutMix, cutmix)) if x]
    if mixers:
        with torch.random.fork_rng([]):  # the samples' own seeds decide, so a resumed run mixes alike
            torch.default_generator.manual_seed(np.random.randint(2**31))
            images, labels = v2.RandomChoice(mixers)(images.float(), labels)
    return dict(inputs=images, data_samples=dict(labels=labels))
