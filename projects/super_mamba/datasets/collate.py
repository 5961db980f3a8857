"""Training batches as three tensors. Many small ones would be slow to pass from a worker, and again to a GPU."""

from collections.abc import Sequence

import numpy as np
import torch
from mmengine.registry import FUNCTIONS


@FUNCTIONS.register_module()
def stack_crops(crops: Sequence[dict]) -> dict:
    """Each row of `bboxes_labels` and `ignored` is an image's index, a label and four corners, as in MMYOLO."""
    rows = [
        np.column_stack([np.full(len(crop["gt_bboxes"]), index), crop["gt_bboxes_labels"], crop["gt_bboxes"]])
        for index, crop in enumerate(crops)
    ]
    boxes = torch.from_numpy(np.concatenate(rows)).float()
    ignored = torch.from_numpy(np.concatenate([crop["gt_ignore_flags"] for crop in crops]))
    images = torch.from_numpy(np.stack([crop["img"] for crop in crops])).permute(0, 3, 1, 2)
    return dict(inputs=images, data_samples=dict(bboxes_labels=boxes[~ignored], ignored=boxes[ignored]))
