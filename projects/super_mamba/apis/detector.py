"""From images to boxes with a trained model."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from mmdet.structures import DetDataSample

from ..errors import InputError
from ..inference.loading import load_model
from ..inference.steering import Steering
from ..media.frames import read_frames
from ..media.live import PATIENCE
from ..media.sources import Input, InputSearch, Sources, in_sequences, live_source
from ..structures.mmdetection import to_data_sample


class Detector:
    """`Detector(model)(source)` gives a `DetDataSample` for each image, with `pred_instances` in the image's pixels.

    Args:
        model: The path of a checkpoint or an exported ONNX file, or the name of shipped weights.
        device: Where to run, such as "cpu" or "cuda:1". The default is a GPU if there is one.
        score_thr: The lowest score to report.
        precision: "fp32", "bf16", or "auto" for bf16 where it is fast.
        slicing: Settings of `Slicing`, such as `dict(size=640)`. They override those of the model's config.
        only_classes: The names of the classes to report.
        agnostic: Give one box for an object, whatever its class.
        bands: Which of each source's bands to use, counted from 1.
        zoom: Multiplies the model's own scale.
        gsd: The sources' pixel size in metres, where their files do not say.
        polarity: "white-hot" or "black-hot", where that is known of thermal sources.
    """

    def __init__(
        self,
        model: str | Path,
        device: str | None = None,
        score_thr: float = 0.25,
        precision: str = "auto",
        slicing: dict[str, Any] | None = None,
        *,
        only_classes: str | Sequence[str] | None = None,
        agnostic: bool = False,
        bands: Sequence[int] | None = None,
        zoom: float | None = None,
        gsd: float | None = None,
        polarity: str | None = None,
    ) -> None:
        steering = Steering(only_classes, agnostic, bands, zoom, gsd, polarity)
        loaded = load_model(model, device, score_thr, precision).steered(steering)
        self.predictor = loaded.predictor(score_thr, slicing)
        self.device = torch.device(loaded.network.device)
        self.classes = loaded.profile.classes
        self.category_ids = loaded.profile.category_ids
        self.preprocessing = loaded.profile.preprocessing

    def __call__(self, source: Sources, infrared: Sources | None = None) -> list[DetDataSample]:
        """Find the objects in a file, a folder, a pattern, an array [height, width, bands] of RGB, or a list.

        A video gives a sample for each frame. `infrared` holds the partners of colour images: a folder pairs by name,
        and anything else in order.
        """
        inputs = self._inputs(source, infrared, PATIENCE)
        if live_source(inputs) is not None:
            raise InputError("A live source may never end, so read it with `Detector.stream`.")
        return list(self._samples(inputs, 1))

    def stream(
        self, source: Sources, infrared: Sources | None = None, every: int = 1, reconnect: float = PATIENCE
    ) -> Iterator[DetDataSample]:
        """Yield the same samples, each as soon as it is ready. The source may also be a stream's URL or a camera.

        Args:
            every: Look at one in this many frames of each video, stream or folder of numbered frames.
            reconnect: The seconds for which a live source is tried again after a break.
        """
        if not isinstance(every, int) or every < 1:
            raise InputError(f"every should be a whole number from 1, not {every!r}.")
        yield from self._samples(self._inputs(source, infrared, reconnect), every)

    @staticmethod
    def _inputs(source: Sources, infrared: Sources | None, patience: float) -> list[Input]:
        search = InputSearch(patience=patience)
        inputs = search.find(source, infrared)
        for line in search.skipped.summary():
            logging.getLogger("super_mamba").warning(line)
        return inputs

    def _samples(self, inputs: list[Input], every: int) -> Iterator[DetDataSample]:
        if every > 1:
            inputs = [source for sequence in in_sequences(inputs, every) for source in sequence]
        frames = (read_frames(x, self.preprocessing, every) for x in inputs)
        for index, frame, detections, _ in self.predictor.run(frames, is_live=live_source(inputs) is not None):
            content = inputs[index].content
            facts = frame.facts() | (dict(img_path=str(content)) if isinstance(content, Path) else {})
            yield to_data_sample(detections, frame.view.height, frame.view.width, **facts)
