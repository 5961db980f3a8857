"""Exporting a detector to ONNX. A file is written only once it has been seen to compute what PyTorch computes."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from mmyolo.models.dense_heads import YOLOv5Head
from torch.nn import functional as F

from ..checkpoints.format import read_detector
from ..checkpoints.stored_model import build_stored_model
from ..datasets.profile import DataProfile
from ..errors import InputError
from ..inference.dense import DenseDetector
from ..inference.folding import folded
from ..inference.onnx_graph import exported
from ..inference.onnx_network import OnnxNetwork
from ..outputs import OutputFolder
from ..structures import Instances

CHECKED_SHAPES = (1, 320, 416), (3, 97, 65)  # neither has the traced batch, height or width


class Difference(NamedTuple):
    pixels: float
    score: float


LARGEST_ALLOWED = Difference(0.1, 1e-3)


def _blotches(batch: int, height: int, width: int, bands: int) -> torch.Tensor:
    """Make images with structure at the size of small objects. Plain noise would drive a network out of its range."""
    coarse = torch.randn(batch, bands, height // 12, width // 12, generator=torch.Generator().manual_seed(batch))
    return (114 + 40 * F.interpolate(coarse, (height, width), mode="bicubic")).clamp(0, 255).byte().permute(0, 2, 3, 1)


@torch.no_grad()
def _difference(reference: DenseDetector, network: OnnxNetwork, images: torch.Tensor) -> Difference:
    boxes, scores = map(np.stack, zip(*network.candidates(images.contiguous().numpy()), strict=True))
    expected_boxes, expected_scores = (x.numpy() for x in reference(images))
    if (boxes.shape, scores.shape) != (expected_boxes.shape, expected_scores.shape):
        return Difference(np.inf, np.inf)
    # Corners are compared, since one rectangle can be written with its sides swapped and another angle.
    actual, expected = (Instances.of(x.reshape(-1, x.shape[-1]), ()).polygons for x in (boxes, expected_boxes))
    pixels = np.abs(actual[:, :, None] - expected[:, None]).max(3).min(2).max()
    return Difference(pixels, np.abs(scores - expected_scores).max())


def export(source: str | Path, path: Path) -> Difference:
    """Write the checkpoint `source` to `path`, and give the largest difference of ONNX Runtime from PyTorch."""
    checkpoint = read_detector(source)
    profile = DataProfile.of(checkpoint)
    model = build_stored_model(checkpoint, source)
    if not isinstance(model.bbox_head, YOLOv5Head):
        raise InputError(f"{source} has a {type(model.bbox_head).__name__}, and only YOLO heads can be exported.")
    bands = profile.preprocessing.bands
    slicing = checkpoint["config"].get("slicing") or {}
    content = exported(folded(model), bands, dict(profile.to_dict(), slicing=slicing))
    reference = DenseDetector(model)
    network = OnnxNetwork(content, path, device="cpu")
    differences = [_difference(reference, network, _blotches(*shape, bands)) for shape in CHECKED_SHAPES]
    worst = Difference(*np.max(differences, 0).tolist())
    if not np.less_equal(worst, LARGEST_ALLOWED).all():
        raise InputError(
            f"{path} was not written: ONNX Runtime differs from PyTorch by {worst.pixels:.2g} px in boxes and "
            f"{worst.score:.2g} in scores. The limits are {LARGEST_ALLOWED.pixels} and {LARGEST_ALLOWED.score}."
        )
    OutputFolder(path.parent).write_bytes(path.name, content)
    return worst
