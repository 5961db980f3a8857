"""A detector as one module from bytes to every point's box and scores. This is what is exported."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from ..models.heads.decoding import predict_points


class DenseDetector(nn.Module):
    """Wraps a detector that has a YOLO head, ours or one of MMYOLO's."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Map uint8 [batch, height, width, bands] to float32 boxes [batch, points, 4] and scores [..., classes]."""
        return self.from_padded(self.padded(images))

    @property
    def multiple(self) -> int:
        """The number that the network's input is a multiple of, in height and width."""
        return max(self.model.data_preprocessor.pad_size_divisor, *self.model.bbox_head.featmap_strides)

    def padded(self, images: Tensor) -> Tensor:
        """Normalise the images, and pad them at the right and below. The result is [batch, bands, height, width]."""
        preprocessor = self.model.data_preprocessor
        x = images.float().permute(0, 3, 1, 2)  # TensorRT takes uint8 only into a cast
        x = (x - preprocessor.mean) / preprocessor.std
        below, right = ((side + self.multiple - 1) // self.multiple * self.multiple - side for side in x.shape[2:])
        return F.pad(x, (0, right, 0, below))

    def from_padded(self, x: Tensor) -> tuple[Tensor, Tensor]:
        return predict_points(self.model.bbox_head, self.model.extract_feat(x))
