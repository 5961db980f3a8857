"""Running an exported detector on ONNX Runtime, without PyTorch. docs/export.md describes its inputs and metadata."""

import json
import re
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from ..errors import InputError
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
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{source} has damaged metadata: {error}.") from error

    def __str__(self) -> str:
        return "ONNX Runtime, in fp32"

    def candidates(self, images: np.ndarray) -> list[Candidates]:
        return list(map(Candidates, *self._session.run(None, dict(images=images))))

    def __call__(self, images: np.ndarray) -> list[Instances]:
        return [self._selection(candidates, *images.shape[1:3]) for candidates in self.candidates(images)]
