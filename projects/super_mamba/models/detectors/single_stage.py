"""The detector of the shipped configs."""

import copy
from functools import partial
from typing import Any

from mmdet.models import SingleStageDetector
from mmdet.registry import MODELS
from mmdet.structures import DetDataSample
from mmengine import Config
from mmengine.structures import InstanceData
from mmyolo.models.dense_heads import YOLOv5Head
from torch import Tensor

from ...media.polarity import better_polarity
from ...ops.cuda_graphs import TrainingReplayer
from ..preprocessor import as_samples


@MODELS.register_module()
class SmallObjectDetector(SingleStageDetector):
    """A single-stage detector that also takes the stacked batches of `stack_crops`.

    A shipped config names no dataset. So in MMDetection's `init_detector`, this takes its checkpoint's layers, classes,
    bands and preprocessing, which `checkpoints/mmdet_loading.py` passes along with the weights.
    """

    _preprocessing: dict | None = None

    def __init__(self, *args: Any, **settings: Any) -> None:
        super().__init__(*args, **settings)
        self.replayer = TrainingReplayer()

    def loss(self, batch_inputs: Tensor, batch_data_samples: Any) -> dict:
        if isinstance(batch_data_samples, dict) and not isinstance(self.bbox_head, YOLOv5Head):
            batch_data_samples = as_samples(batch_data_samples, batch_inputs)  # only YOLO's heads take stacked boxes
        return self.bbox_head.loss(self.replayer(self.extract_feat, batch_inputs), batch_data_samples)

    def predict(self, batch_inputs: Tensor, batch_data_samples: list, rescale: bool = True) -> list:
        samples = super().predict(batch_inputs, batch_data_samples, rescale)
        if not (self._preprocessing or {}).get("thermal"):
            return samples
        for inputs, sample in zip(batch_inputs, samples, strict=True):
            height, width = sample.img_shape
            pixels = inputs[:, :height, :width] * self.data_preprocessor.std + self.data_preprocessor.mean
            grey = pixels[0].round().byte().cpu().numpy()
            in_negative = partial(self._predict_in_negative, pixels, sample, rescale)
            sample.pred_instances = better_polarity(grey, sample.pred_instances, in_negative)
        return samples

    def _predict_in_negative(self, pixels: Tensor, sample: DetDataSample, rescale: bool) -> InstanceData:
        batch = self.data_preprocessor(dict(inputs=[255 - pixels], data_samples=[sample.new()]))
        return super().predict(batch["inputs"], batch["data_samples"], rescale)[0].pred_instances

    def _load_from_state_dict(self, state_dict: dict, prefix: str, metadata: dict, *args: Any) -> None:
        if "stored_model" in metadata and not self.is_init:  # a model about to be trained keeps its own layers
            stored = metadata["stored_model"]()
            self._preprocessing = metadata["preprocessing"]
            stored.bbox_head.test_cfg = self.test_cfg
            for name in ("backbone", "neck", "bbox_head"):
                setattr(self, name, getattr(stored, name, None))
        super()._load_from_state_dict(state_dict, prefix, metadata, *args)

    @property
    def cfg(self) -> Config:
        """`init_detector` sets this, and `inference_detector` builds its pipeline from it."""
        return self._cfg

    @cfg.setter
    def cfg(self, config: Config) -> None:
        self._cfg = copy.deepcopy(config)
        for step in self._cfg.test_dataloader.dataset.get("pipeline", []):
            if step["type"] == "LoadImage":
                step.update(self._preprocessing or {})
                if self._preprocessing and self.data_preprocessor._channel_conversion:  # it reverses them once more
                    step["bgr"] = not self._preprocessing.get("bgr")
