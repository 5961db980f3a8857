"""A detector as a function from pixels to boxes, by the fastest way that its device and layers allow."""

from contextlib import suppress
from typing import Any

import numpy as np
import torch
from mmdet.models import SingleStageDetector
from mmdet.structures import DetDataSample
from mmyolo.models.dense_heads import YOLOv5Head
from torch.nn import functional as F

from ..errors import InputError
from ..memory import release_freed_memory
from ..models import OrientedHead, SlimHeadModule, SmallObjectHead, SmallObjectHeadModule, YOLOv9HeadModule
from ..ops import scan_backend
from ..ops.backends import is_forked
from ..ops.cpu.simd import target_has
from ..ops.cuda_graphs import Replayer, is_recordable
from ..ops.precision import PRECISIONS, has_fast_bfloat16
from ..structures import Instances
from ..structures.mmdetection import from_instance_data
from ..structures.selection import Candidates, Selection
from .cpu.instructions import Unsupported
from .cpu.planning import fused_network
from .dense import DenseDetector
from .folding import folded

# The fused kernels skip most of the box tower, which they can do only for towers that they know.
_FUSED_HEADS = SlimHeadModule, SmallObjectHeadModule, YOLOv9HeadModule
NEW_SHAPES_BETWEEN_RELEASES = 4
COARSEST_STRIDE = 32


def selects_boxes_itself(model: Any) -> bool:
    """Whether the model's own code turns its maps into boxes. For YOLO's heads, ours is faster."""
    return not isinstance(getattr(model, "bbox_head", None), YOLOv5Head)


def model_reverses_colours(model: Any) -> bool:
    """Whether the model's own preprocessor turns BGR into RGB, or RGB into BGR."""
    return getattr(model.data_preprocessor, "_channel_conversion", False)


class TorchNetwork:
    """Runs a folded copy of `model`. `score_thr` replaces the model's own. Boxes are decoded in float32.

    `precision` is "fp32", "bf16", or "auto" for bf16 where the device is fast at it.
    """

    def __init__(self, model: Any, score_thr: float | None = None, precision: str = "auto") -> None:
        if precision not in ("auto", "fp32", "bf16"):
            raise InputError(f"The precision is {precision!r}. Choose from auto, fp32, bf16.")
        self.model = folded(model)
        self.device = next(model.parameters()).device
        is_known = type(model.bbox_head) in (SmallObjectHead, OrientedHead)
        on_kernels = is_known and type(model.bbox_head.head_module) in _FUSED_HEADS
        on_kernels = on_kernels and scan_backend(self.device.type) == "numba"
        fast = target_has("avx512bf16") if on_kernels else has_fast_bfloat16(self.device.type)
        self.precision = ("bf16" if fast else "fp32") if precision == "auto" else precision
        head = self.model.bbox_head
        head.test_cfg = head.test_cfg if score_thr is None else type(head.test_cfg)(head.test_cfg, score_thr=score_thr)
        self._run: Any = self._run_any_head if selects_boxes_itself(self.model) else self._run_dense
        # Other heads may copy their anchors to the GPU on every call.
        self._replayer = Replayer() if isinstance(head, SmallObjectHead) and is_recordable(self.model) else None
        self.fused = fused_network(self.model, PRECISIONS[self.precision]) if on_kernels else None
        self._shapes: set[tuple[int, ...]] = set()

    def __str__(self) -> str:
        return f"Precision: {self.precision}. Scan backend: {scan_backend(self.device.type)}"

    def __call__(self, images: np.ndarray) -> list[Instances]:
        """Map uint8 [batch, height, width, bands] to each image's detections, best first."""
        if self.fused and not is_forked():
            with suppress(Unsupported):
                return self.fused(images)
            self.fused = None  # the model has a layer of the user's own
        if images.shape not in self._shapes:
            self._shapes.add(images.shape)
            # What PyTorch caches for each shape lies scattered among freed maps, so that the heap only grows.
            if len(self._shapes) % NEW_SHAPES_BETWEEN_RELEASES == 0:
                release_freed_memory()
        pixels = torch.from_numpy(np.require(images, requirements=["C", "W"])).to(self.device)
        autocast = torch.autocast(self.device.type, PRECISIONS["bf16"], enabled=self.precision == "bf16")
        with torch.no_grad(), autocast:
            return self._run(pixels)

    def _run_dense(self, pixels: torch.Tensor) -> list[Instances]:
        select = Selection.of(self.model.bbox_head.test_cfg)
        detections = []
        dense = DenseDetector(self.model)
        for boxes, scores in zip(*(self._replayer(dense, pixels) if self._replayer else dense(pixels)), strict=True):
            passing = scores.amax(1) > select.least_score  # so that little leaves a GPU
            candidates = Candidates(boxes[passing].cpu().numpy(), scores[passing].cpu().numpy())
            detections.append(select(candidates, *pixels.shape[1:3]))
        return detections

    def _run_any_head(self, pixels: torch.Tensor) -> list[Instances]:
        shape = dict(img_shape=pixels.shape[1:3], ori_shape=pixels.shape[1:3], scale_factor=(1.0, 1.0))
        samples = [DetDataSample(metainfo=shape) for _ in pixels]
        if model_reverses_colours(self.model):  # the bands are in the network's order
            pixels = pixels.flip(3)
        batch = self.model.data_preprocessor(dict(inputs=list(pixels.permute(0, 3, 1, 2)), data_samples=samples))
        if not isinstance(self.model, SingleStageDetector):  # such as DETR
            with torch.autocast(self.device.type, enabled=False):
                predicted = self.model.predict(batch["inputs"], batch["data_samples"])
            return [from_instance_data(sample.pred_instances) for sample in predicted]
        below, right = (-side % COARSEST_STRIDE for side in batch["inputs"].shape[2:])  # some pipelines do the padding
        outputs = self.model(F.pad(batch["inputs"], (0, right, 0, below)))
        with torch.autocast(self.device.type, enabled=False):
            outputs = ([level.float() for level in maps] for maps in outputs)
            predicted = self.model.bbox_head.predict_by_feat(*outputs, batch_img_metas=[x.metainfo for x in samples])
        return list(map(from_instance_data, predicted))
