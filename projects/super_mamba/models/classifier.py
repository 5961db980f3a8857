"""SOAR's encoder as a classifier of object crops."""

from typing import Any

from mmdet.registry import MODELS
from mmengine.model import BaseModel
from torch import Tensor, nn
from torch.nn import functional as F


@MODELS.register_module()
class CropClassifier(BaseModel):
    """Eq. 10: an MLP on the class token of `backbone`. Labels are indices, or after mixing a share for each class."""

    def __init__(self, backbone: dict, num_classes: int, data_preprocessor: dict | None = None) -> None:
        super().__init__(data_preprocessor)
        self.backbone = MODELS.build(backbone)
        self.num_classes = num_classes
        width = self.backbone.width
        self.head = nn.Sequential(nn.Linear(width, width), nn.GELU(), nn.Linear(width, num_classes))

    def forward(self, inputs: Tensor, data_samples: Any = None, mode: str = "tensor") -> Any:
        logits = self.head(self.backbone(inputs)[0]).float()
        if mode == "loss":
            return dict(loss_cls=F.cross_entropy(logits, data_samples["labels"]))
        if mode == "predict":
            pairs = zip(data_samples["labels"].tolist(), logits.argmax(1).tolist(), strict=True)
            return [dict(label=label, predicted=predicted) for label, predicted in pairs]
        return logits
