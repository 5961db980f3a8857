"""A detector as one module from bytes to every point's box and scores. This is what is exported."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from ..models.heads.decoding import predict_points


def size_multiple(model: Any) -> int:
    """Give the number whose multiples an image's sides are padded to."""
    return max(model.data_preprocessor.pad_size_divisor, *model.bbox_head.featmap_strides)


class DenseDetector(nn.Module):
    """Wraps a detector that has a YOLO head, ours or one of MMYOLO's."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Map uint8 [batch, height, width, bands] to float32 boxes [batch, points, 4 or 5] and their scores."""
        preprocessor = self.model.data_preprocessor
        head = self.model.bbox_head
        x = images.float().permute(0, 3, 1, 2)  # TensorRT takes uint8 only into a cast
        x = (x - preprocessor.mean) / preprocessor.std
        multiple = size_multiple(self.model)
        below, right = ((side + multiple - 1) // multiple * multiple - side for side in x.shape[2:])
        return predict_points(head, self.model.extract_feat(F.pad(x, (0, right, 0, below))))
