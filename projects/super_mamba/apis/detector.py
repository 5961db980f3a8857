"""From images to boxes with a trained model."""

import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.structures import DetDataSample

from ..datasets.profile import DataProfile
from ..devices import choose_device
from ..engine.checkpoint import read_checkpoint, stored_profile
from ..engine.config import is_classifier
from ..engine.scoring_loops import data_sample
from ..engine.stored_model import build_stored_model
from ..errors import InputError
from ..inference.network import TorchNetwork
from ..inference.onnx_model import OnnxNetwork
from ..media.frames import read_frames
from ..media.opening import has_image_suffix
from ..media.preprocessing import View
from ..media.sources import InputSearch, Sources
from ..slicing.detection import detect
from ..slicing.settings import Slicing
from ..threads import ahead


def read_detector(model: str | Path) -> dict:
    checkpoint = read_checkpoint(model)
    if is_classifier(checkpoint["config"]):
        raise InputError(f"{model} holds a classifier, which finds no boxes.")
    return checkpoint


def is_exported(model: str | Path) -> bool:
    return Path(model).suffix.lower() == ".onnx"


def read_exported(
    path: Path, score_thr: float | None = None, device: str | None = None
) -> tuple[OnnxNetwork, DataProfile, dict]:
    """The file's network, its classes and preprocessing, and its settings for slicing."""
    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    network = OnnxNetwork(path.read_bytes(), path, score_thr, device)
    try:
        return network, stored_profile(network.metadata), network.metadata["slicing"]
    except TypeError as error:
        raise InputError(f"{path} has damaged metadata: {error}.") from error


class Detector:
    """`Detector(model)(source)` gives a `DetDataSample` for each image, with `pred_instances` in the image's pixels.

    Args:
        model: The path of a checkpoint or an exported ONNX file, or the name of shipped weights.
        device: Where to run, such as "cpu" or "cuda:1". The default is a GPU if there is one.
        score_thr: The lowest score to report.
        precision: "fp32", "bf16", or "auto" for bf16 where it is fast.
        slicing: Settings of `Slicing`, such as `dict(size=640)`. They override those of the model's config.
    """

    def __init__(
        self,
        model: str | Path,
        device: str | None = None,
        score_thr: float = 0.25,
        precision: str = "auto",
        slicing: dict[str, Any] | None = None,
    ) -> None:
        self.network: TorchNetwork | OnnxNetwork
        if is_exported(model):
            self.network, profile, stored_slicing = read_exported(Path(model), score_thr, device)
            if precision == "bf16":
                raise InputError(f"{model} is float32, so it cannot run in bf16. Use the checkpoint for that.")
        else:
            checkpoint = read_detector(model)
            profile, stored_slicing = stored_profile(checkpoint), checkpoint["config"].get("slicing")
            stored_model = build_stored_model(checkpoint, model).to(choose_device(device))
            self.network = TorchNetwork(stored_model, score_thr, precision)
        self.device, self.score_thr = self.network.device, score_thr
        self.classes, self.category_ids = profile.classes, profile.category_ids
        self.preprocessing, self.slicing = profile.preprocessing, Slicing.of(stored_slicing, slicing)

    def __call__(self, source: Sources, infrared: Sources | None = None) -> list[DetDataSample]:
        """`source` is a file, a folder, a pattern, an array [height, width, bands] with colour as RGB, or a list.

        A video gives a sample for each frame. `infrared` holds the partners of colour images: a folder pairs by name,
        and anything else in order.
        """
        return list(self.stream(source, infrared))

    def stream(self, source: Sources, infrared: Sources | None = None) -> Iterator[DetDataSample]:
        """The same samples, each as soon as it is ready."""
        search = InputSearch()
        inputs = search.find(source, infrared)
        for line in search.skipped.summary():
            logging.getLogger("super_mamba").warning(line)
        read = ((x.content, frame) for x in inputs for frame in read_frames(x, self.preprocessing))
        first = inputs[0].content if inputs else None
        is_one_image = len(inputs) == 1 and (not isinstance(first, Path) or has_image_suffix(first))
        for content, (view, position) in read if is_one_image else ahead(read):
            facts: dict[str, Any] = dict(img_path=str(content)) if isinstance(content, Path) else {}
            yield data_sample(self.rows(view), view, **facts, **(position.facts() if position else {}))

    def rows(self, view: View, report: Callable[[float], None] = lambda _: None) -> np.ndarray:
        """One image's corners, scores and labels, best first. `report` hears the share that is done."""
        rows = detect(self.network, view, self.slicing, report)
        return rows[rows[:, 4] >= self.score_thr]  # merging lowers the scores of unfinished pieces
