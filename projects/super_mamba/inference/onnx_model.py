"""Running an exported detector on ONNX Runtime. docs/export.md describes its inputs and metadata."""

import json
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
import torch

from ..devices import choose_device
from ..errors import InputError
from .boxes import Candidates, Selection

FORMAT, FORMAT_VERSION = "super-mamba", 1


def extra(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(f"ONNX files need {name}: pip install 'super-mamba[onnx]'.") from error


class OnnxNetwork:
    """An exported file's `content` on ONNX Runtime, called as a `TorchNetwork` is. `score_thr` replaces its own."""

    def __init__(
        self, content: bytes, source: str | Path, score_thr: float | None = None, device: str | None = None
    ) -> None:
        runtime = extra("onnxruntime")
        options = runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
        device = None if device is None else str(choose_device(device))
        on_gpu = "CUDAExecutionProvider" in runtime.get_available_providers() and device != "cpu"
        if device not in (None, "cpu") and not (on_gpu and str(device).startswith("cuda")):
            raise InputError(f"{source} cannot run on {device}: this ONNX Runtime has no provider for it.")
        gpu = [("CUDAExecutionProvider", dict(device_id=torch.device(device or "cuda").index or 0))] * on_gpu
        try:
            self._session = runtime.InferenceSession(content, options, [*gpu, "CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise InputError(f"{source} is not an ONNX model, or is damaged or cut off.") from error
        self.device = torch.device("cuda" if on_gpu else "cpu")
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
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{source} has damaged metadata: {error}.") from error

    def __str__(self) -> str:
        return "ONNX Runtime, in fp32"

    def candidates(self, images: np.ndarray) -> list[Candidates]:
        return list(map(Candidates, *self._session.run(None, dict(images=images))))

    def __call__(self, images: np.ndarray) -> list[np.ndarray]:
        return [self._selection(each, *images.shape[1:3]) for each in self.candidates(images)]
