"""From images to boxes with a trained model."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from mmdet.datasets.transforms import PackDetInputs
from mmdet.structures import DetDataSample
from mmengine.device import get_device

from ..datasets.images import is_image
from ..datasets.preprocessing import MAX_WHOLE_PIXELS
from ..datasets.transforms import LoadImage
from ..engine.checkpoint import build_stored_model, read_checkpoint, stored_profile
from ..errors import InputError
from ..ops import scan_backend

Source = str | Path | np.ndarray


def image_files(source: str | Path, skipped_folder: Path | None = None) -> list[Path]:
    """The file itself, or the images in a folder and its subfolders, in order of name."""
    path = Path(source)
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise InputError(f"{source} does not exist.")
    files = sorted(filter(is_image, path.rglob("*")))
    if skipped_folder and not path.resolve().is_relative_to(skipped_folder := skipped_folder.resolve()):
        files = [file for file in files if not file.resolve().is_relative_to(skipped_folder)]
    if not files:
        raise InputError(f"{source} has no images.")
    return files


class Detector:
    """`Detector(model)(source)` gives a `DetDataSample` for each image, with `pred_instances` in the image's pixels.

    Args:
        model: A checkpoint's path, or the name of shipped weights.
        device: Where to run. The default is a GPU if there is one.
        score_thr: The lowest score to report.
    """

    def __init__(self, model: str | Path, device: str | None = None, score_thr: float = 0.25) -> None:
        checkpoint = read_checkpoint(model)
        profile = stored_profile(checkpoint)
        self.classes, self.category_ids, self.preprocessing = (
            profile.classes,
            profile.category_ids,
            profile.preprocessing,
        )
        self.device = torch.device(device or get_device())
        self.scan_backend = scan_backend(self.device.type)
        checkpoint["config"]["model"]["test_cfg"]["score_thr"] = score_thr
        self.model = build_stored_model(checkpoint, model).to(self.device)
        self._load, self._pack = (
            LoadImage(max_pixels=MAX_WHOLE_PIXELS, **asdict(profile.preprocessing)),
            PackDetInputs(),
        )

    def __call__(self, source: Source | Sequence[Source]) -> list[DetDataSample]:
        """`source` is a file, a folder, an array [height, width, bands] with colour as RGB, or a list of those."""
        if isinstance(source, np.ndarray):
            return [self._detect(dict(img=source))]
        if isinstance(source, str | Path):
            return [self._detect(dict(img_path=str(file))) for file in image_files(source)]
        return [sample for each in source for sample in self(each)]

    @torch.no_grad()
    def _detect(self, image: dict) -> DetDataSample:
        packed = self._pack(self._load(image))
        return self.model.test_step({key: [value] for key, value in packed.items()})[0]
