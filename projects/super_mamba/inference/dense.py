"""A detector as one module from bytes to every point's box and scores. This is what is exported."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class DenseDetector(nn.Module):
    """`model` has one of MMYOLO's heads."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """uint8 [batch, height, width, bands] to float32 corners [batch, points, 4] and scores [..., classes]."""
        preprocessor, head = self.model.data_preprocessor, self.model.bbox_head
        x = images.float().permute(0, 3, 1, 2)  # TensorRT takes uint8 only into a cast
        x = (x - preprocessor.mean) / preprocessor.std
        multiple = max(preprocessor.pad_size_divisor, *head.featmap_strides)
        below, right = ((side + multiple - 1) // multiple * multiple - side for side in x.shape[2:])
        outputs = head(self.model.extract_feat(F.pad(x, (0, right, 0, below))))
        with torch.autocast(x.device.type, enabled=False):
            logits, boxes, *objectness = (
                torch.cat([level.permute(0, 2, 3, 1).reshape(x.shape[0], -1, size) for level in maps], 1).float()
                for maps, size in zip(outputs, (head.num_classes, 4, 1), strict=False)
            )
            priors = head.prior_generator.grid_priors([level.shape[2:] for level in outputs[0]], device=x.device)
            strides = [
                torch.full_like(each[:, 0], stride) for each, stride in zip(priors, head.featmap_strides, strict=True)
            ]
            corners = head.bbox_coder.decode(torch.cat(priors)[None], boxes, torch.cat(strides))
            return corners, logits.sigmoid() * objectness[0].sigmoid() if objectness else logits.sigmoid()
