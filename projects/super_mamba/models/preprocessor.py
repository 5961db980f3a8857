"""From a loader's batch to the network's input."""

from mmdet.models import DetDataPreprocessor
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor
from torch.nn import functional as F


def as_samples(stacked: dict, inputs: Tensor) -> list[DetDataSample]:
    """Turn the boxes of a batch from `stack_crops` into MMDetection's sample for each image."""
    shape = tuple(inputs.shape[2:])
    meta = dict(img_shape=shape, ori_shape=shape, pad_shape=shape, batch_input_shape=shape, scale_factor=(1.0, 1.0))

    def instances(rows: Tensor, image: int) -> InstanceData:
        own = rows[rows[:, 0] == image]
        return InstanceData(bboxes=own[:, 2:], labels=own[:, 1].long())

    return [
        DetDataSample(
            metainfo=meta,
            gt_instances=instances(stacked["bboxes_labels"], image),
            ignored_instances=instances(stacked["ignored"], image),
        )
        for image in range(len(inputs))
    ]


@MODELS.register_module()
class StackedBatchPreprocessor(DetDataPreprocessor):
    """Takes the batches of `stack_crops` as well as MMDetection's lists of samples."""

    def forward(self, data: dict, training: bool = False) -> dict:
        stacked = data.get("data_samples")
        if not isinstance(stacked, dict):
            return super().forward(data, training)
        if training and self.batch_augments is not None:
            samples = as_samples(stacked, data["inputs"])
            return super().forward(dict(inputs=list(data["inputs"]), data_samples=samples), training)
        data = self.cast_data(data)
        inputs = data["inputs"][:, [2, 1, 0]] if self._channel_conversion else data["inputs"]
        inputs = (inputs - self.mean) / self.std if self._enable_normalize else inputs.float()
        below, right = (-side % self.pad_size_divisor for side in inputs.shape[2:])
        if below or right:
            inputs = F.pad(inputs, (0, right, 0, below), value=self.pad_value)
        data["data_samples"]["img_metas"] = [dict(batch_input_shape=inputs.shape[2:])] * len(inputs)
        return data | dict(inputs=inputs)
