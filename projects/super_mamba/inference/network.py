"""A detector as a function from pixels to boxes."""

import numpy as np
import torch
from mmdet.models import BaseDetector
from mmdet.structures import DetDataSample


class TorchNetwork:
    """A snapshot of `model` for inference. `score_thr` replaces the model's own."""

    def __init__(self, model: BaseDetector, score_thr: float | None = None, precision: str = "auto") -> None:
        self.model = model.eval()
        if score_thr is not None:
            model.bbox_head.test_cfg["score_thr"] = score_thr

    @torch.no_grad()
    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        """uint8 [batch, height, width, bands] to each image's float32 rows of corners, score and label, best first."""
        shape = dict(img_shape=images.shape[1:3], ori_shape=images.shape[1:3], scale_factor=(1.0, 1.0))
        batch = dict(
            inputs=list(torch.from_numpy(images).permute(0, 3, 1, 2)),
            data_samples=[DetDataSample(metainfo=shape) for _ in images],
        )
        found = (sample.pred_instances for sample in self.model.test_step(batch))
        return [torch.column_stack([x.bboxes, x.scores, x.labels]).cpu().numpy() for x in found]
