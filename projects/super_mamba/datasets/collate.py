"""Training batches as three tensors. Many small ones would be slow to pass from a worker, and again to a GPU."""

from collections.abc import Sequence

import numpy as np
import torch
from mmengine.dataset import pseudo_collate
from mmengine.registry import FUNCTIONS

from ..media.stretch import MID_GREY
from .transforms import corners_of


@FUNCTIONS.register_module()
def stack_crops(crops: Sequence[dict]) -> dict:
    """Each row of `bboxes_labels` and `ignored` is an image's index, a label and a box, as in MMYOLO.

    An oriented box is its four corners. Samples that `PackDetInputs` has packed become MMDetection's usual lists.
    """
    if "inputs" in crops[0]:
        return pseudo_collate(crops)
    rows = [
        np.column_stack([np.full(len(crop["gt_bboxes"]), index), crop["gt_bboxes_labels"], corners_of(crop)])
        for index, crop in enumerate(crops)
    ]
    boxes = torch.from_numpy(np.concatenate(rows)).float()
    ignored = torch.from_numpy(np.concatenate([crop["gt_ignore_flags"] for crop in crops]))
    pictures = [np.atleast_3d(crop["img"]) for crop in crops]
    images = np.full((len(crops), *np.max([x.shape for x in pictures], axis=0)), MID_GREY, pictures[0].dtype)
    for image, picture in zip(images, pictures, strict=True):
        image[: picture.shape[0], : picture.shape[1]] = picture
    inputs = torch.from_numpy(images).permute(0, 3, 1, 2)
    return dict(inputs=inputs, data_samples=dict(bboxes_labels=boxes[~ignored], ignored=boxes[ignored]))
