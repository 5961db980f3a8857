"""Running an exported detector on ONNX Runtime, without PyTorch. docs/export.md describes its inputs and metadata."""

import json
import re
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from ..errors import InputError
from ..media.stretch import MID_GREY
from ..structures import Instances
from ..structures.selection import Candidates, Selection
from ..threads import default_thread_count

FORMAT = "super-mamba"
FORMAT_VERSION = 1


def extra(name: str) -> ModuleType:
    """Import a package of the extra `[onnx]`."""
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(f"ONNX files need {name}: pip install 'super-mamba[onnx]'.") from error


def _chosen_gpu(device: str | None, runtime: ModuleType, source: str | Path) -> int | None:
    """Give the number of the CUDA device to run on, or None for the CPU."""
    has_gpu = "CUDAExecutionProvider" in runtime.get_available_providers()
    name = ("cuda" if has_gpu else "cpu") if device is None else str(device).strip().lower()
    if name == "cpu":
        return None
    if not has_gpu or not re.fullmatch(r"cuda|(cuda:)?\d+", name):
        raise InputError(f"{source} cannot run on the device {device}: this ONNX Runtime has no provider for it.")
    return int(name.removeprefix("cuda").removeprefix(":") or 0)


def padded_batch(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """Make a batch of one image for a graph of a fixed size, with grey to the right and below."""
    margins = (0, height - image.shape[0]), (0, width - image.shape[1]), (0, 0)
    return np.pad(image, margins, constant_values=MID_GREY)[None]


class OnnxNetwork:
    """Runs an exported file's `content`, and is called as a `TorchNetwork` is. `score_thr` replaces its own."""

    def __init__(
        self, content: bytes, source: str | Path, score_thr: float | None = None, device: str | None = None
    ) -> None:
        runtime = extra("onnxruntime")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = default_thread_count()
        options.log_severity_level = 4
        number = _chosen_gpu(device, runtime, source)
        gpu = [] if number is None else [("CUDAExecutionProvider", dict(device_id=number))]
        try:
            self._session = runtime.InferenceSession(content, options, [*gpu, "CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise InputError(f"{source} is not an ONNX model, or is damaged or cut off.") from error
        self.device = "cpu" if number is None else f"cuda:{number}"
        stored = self._session.get_modelmeta().custom_metadata_map
        if stored.get("format") != json.dumps(FORMAT):
            raise InputError(f"{source} is an ONNX model, but not one from `super-mamba export`.")
        if (version := stored.get("format_version")) != json.dumps(FORMAT_VERSION):
            raise InputError(
                f"{source} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade super-mamba."
            )
        try:
            self.metadata = {
                key: json.loads(stored[key]) for key in ("classes", "category_ids", "preprocessing", "slicing")
            }
            threshold = {} if score_thr is None else dict(score_thr=score_thr)
            self._selection = Selection(**json.loads(stored["selection"]) | threshold)
            self.precision = json.loads(stored.get("precision", '"fp32"'))
            least_inside = float(json.loads(stored.get("nms_score_thr", "0")))
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{source} has damaged metadata: {error}.") from error
        if score_thr is not None and score_thr < least_inside:
            raise InputError(
                f"The NMS inside {source} reports no score under {least_inside:g}. Export it with a lower --score-thr."
            )
        self._source = source
        _, height, width, _ = self._session.get_inputs()[0].shape
        self.fixed_size = (width, height) if isinstance(width, int) and isinstance(height, int) else None
        self._has_nms = len(self._session.get_outputs()) == 3

    def __str__(self) -> str:
        return f"ONNX Runtime, in {self.precision}"

    def _padded(self, image: np.ndarray, width: int, height: int) -> np.ndarray:
        if image.shape[0] > height or image.shape[1] > width:
            raise InputError(
                f"{self._source} takes {width}x{height}, and a tile is {image.shape[1]}x{image.shape[0]} at its scale. "
                "Export it at a larger --size."
            )
        return padded_batch(image, width, height)

    def outputs(self, images: np.ndarray) -> list[Sequence[np.ndarray]]:
        """Give each image's share of the graph's outputs."""
        if not self.fixed_size:
            return list(zip(*self._session.run(None, dict(images=images)), strict=True))
        runs = (self._session.run(None, dict(images=self._padded(image, *self.fixed_size))) for image in images)
        return [outputs if self._has_nms else [x[0] for x in outputs] for outputs in runs]

    def _detections(self, outputs: Sequence[np.ndarray], height: int, width: int) -> Instances:
        if not self._has_nms:
            return self._selection(Candidates(*outputs), height, width)
        boxes, scores, labels = outputs
        detections = Instances.of(boxes, labels, scores=scores).best_first().clipped((width, height))
        return detections[detections.areas > 0]

    def __call__(self, images: np.ndarray) -> list[Instances]:
        return [self._detections(outputs, *images.shape[1:3]) for outputs in self.outputs(images)]
