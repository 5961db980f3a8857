"""From a loader's batch to the network's input."""

from mmdet.models import DetDataPreprocessor
from mmdet.registry import MODELS


@MODELS.register_module()
class StackedBatchPreprocessor(DetDataPreprocessor):
    """Takes the batches of `stack_crops` as well as MMDetection's lists of samples."""

    def forward(self, data: dict, training: bool = False) -> dict:
        if not isinstance(data.get("data_samples"), dict):
            return super().forward(data, training)
        data = self.cast_data(data)
        data["data_samples"]["img_metas"] = [dict(batch_input_shape=data["inputs"].shape[2:])] * len(data["inputs"])
        return data | dict(inputs=(data["inputs"] - self.mean) / self.std)
