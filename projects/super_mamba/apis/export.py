"""Exporting a detector to ONNX. A file is written only once it has been seen to compute what PyTorch computes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmyolo.models.dense_heads import YOLOv5Head
from torch.nn import functional as F

from ..checkpoints.format import read_detector
from ..checkpoints.stored_model import build_stored_model
from ..datasets.profile import DataProfile
from ..errors import InputError
from ..evaluation.matching import HIT, match_at_half
from ..inference.dense import DenseDetector
from ..inference.folding import folded
from ..inference.onnx_graph import add_nms, dense_graph, described
from ..inference.onnx_network import OnnxNetwork, padded_batch
from ..inference.onnx_precision import in_float16, in_int8
from ..inference.predictor import Predictor
from ..media.frames import read_frames
from ..media.sources import InputSearch
from ..outputs import OutputFolder
from ..slicing.settings import Slicing
from ..structures import Instances
from ..structures.selection import Selection

CHECKED_SHAPES = (1, 320, 416), (3, 97, 65)  # neither has the traced batch, height or width


class Difference(NamedTuple):
    pixels: float
    score: float


LARGEST_ALLOWED = dict(fp32=Difference(0.1, 1e-3), fp16=Difference(4, 0.03))
CALIBRATION_TILES = 64
MOST_SIDE = 4096


def _blotches(batch: int, height: int, width: int, bands: int) -> torch.Tensor:
    """Make images with structure at the size of small objects. Plain noise would drive a network out of its range."""
    coarse = torch.randn(batch, bands, height // 12, width // 12, generator=torch.Generator().manual_seed(batch))
    return (114 + 40 * F.interpolate(coarse, (height, width), mode="bicubic")).clamp(0, 255).byte().permute(0, 2, 3, 1)


@torch.no_grad()
def _difference(reference: DenseDetector, network: OnnxNetwork, images: torch.Tensor) -> Difference:
    boxes, scores = map(np.stack, zip(*network.outputs(images.contiguous().numpy()), strict=True))
    expected_boxes, expected_scores = (x.numpy() for x in reference(images))
    if (boxes.shape, scores.shape) != (expected_boxes.shape, expected_scores.shape):
        return Difference(np.inf, np.inf)
    # Corners are compared, since one rectangle can be written with its sides swapped and another angle.
    actual, expected = (Instances.of(x.reshape(-1, x.shape[-1]), ()).polygons for x in (boxes, expected_boxes))
    pixels = np.abs(actual[:, :, None] - expected[:, None]).max(3).min(2).max()
    return Difference(pixels, np.abs(scores - expected_scores).max())


def _calibration_tiles(
    sources: Sequence[str], profile: DataProfile, slicing: dict, size: Sequence[int]
) -> list[np.ndarray]:
    """Give inputs as prediction would make them, evenly spread over the sources' files, and padded to `size`."""
    inputs = InputSearch().find(sources)
    inputs = inputs[:: -(-len(inputs) // CALIBRATION_TILES)]
    tiles: list[np.ndarray] = []

    def keep(images: np.ndarray) -> list[Instances]:
        tiles.extend(padded_batch(image, *size) for image in images[:, : size[1], : size[0]])
        return [Instances.of(scores=())] * len(images)

    predictor = Predictor(keep, Slicing.of(slicing), fixed_size=size)
    chosen = []
    share = CALIBRATION_TILES // len(inputs)
    for source in inputs:
        for _ in predictor.run([read_frames(source, profile.preprocessing, every=25)]):
            if len(tiles) >= share:
                break
        chosen += tiles[:: -(-len(tiles) // share) or 1]
        tiles.clear()
    if not chosen:
        raise InputError(f"{', '.join(sources)} has no pixels to calibrate on.")
    return chosen


def _share_kept(expected: OnnxNetwork, actual: OnnxNetwork, tiles: Sequence[np.ndarray]) -> float | None:
    """Give the share of one network's detections that the other makes too."""
    wanted, found = (
        Instances.concatenate(x(tile)[0].in_image(i) for i, tile in enumerate(tiles)) for x in (expected, actual)
    )
    if not len(wanted):
        return None
    outcomes, _ = match_at_half(
        replace(wanted, ignored=np.zeros(len(wanted), bool), mask_areas=wanted.areas), found.best_first()
    )
    return (outcomes == HIT).sum() / len(wanted)


def _check(model: Any, content: bytes, path: Path, bands: int, size: Sequence[int] | None, precision: str) -> str:
    network = OnnxNetwork(content, path, device="cpu")
    shapes = [(1, size[1], size[0])] if size else CHECKED_SHAPES
    differences = [_difference(DenseDetector(model), network, _blotches(*shape, bands)) for shape in shapes]
    worst = Difference(*np.max(differences, 0).tolist())
    limits = LARGEST_ALLOWED[precision]
    if not np.less_equal(worst, limits).all():
        raise InputError(
            f"{path} was not written: ONNX Runtime differs from PyTorch by {worst.pixels:.2g} px in boxes and "
            f"{worst.score:.2g} in scores. The limits are {limits.pixels} and {limits.score}."
        )
    return f"In {precision} it is within {worst.pixels:.1g} px and {worst.score:.1g} in score of PyTorch."


def _check_options(
    model: Any, source: str | Path, size: Sequence[int] | None, nms_from: float | None, precision: str, calibration: Any
) -> None:
    if not isinstance(model.bbox_head, YOLOv5Head):
        raise InputError(f"{source} has a {type(model.bbox_head).__name__}, and only YOLO heads can be exported.")
    if size and not 32 <= min(size) <= max(size) <= MOST_SIDE:
        raise InputError(f"--size should have sides from 32 to {MOST_SIDE}.")
    if not size and (nms_from is not None or precision != "fp32"):
        raise InputError("--nms and --precision need a --size, such as 640x512.")
    if bool(calibration) != (precision == "int8"):
        raise InputError("--precision int8 and --calibrate, with images like those that it will see, go together.")
    if nms_from is not None and (
        getattr(model.bbox_head, "is_oriented", False) or Selection.of(model.test_cfg).class_agnostic
    ):
        raise InputError(f"ONNX's NMS compares upright boxes within each class, which does not suit {source}.")


def export(
    source: str | Path,
    path: Path,
    size: Sequence[int] | None = None,
    nms_from: float | None = None,
    precision: str = "fp32",
    calibration: Sequence[str] = (),
) -> str:
    """Write the checkpoint `source` to `path`, and say how near the file comes to PyTorch.

    Args:
        size: A width and a height. The graph then takes one image of that size, and has no loop.
        nms_from: Put NMS into the graph, for scores from this one on.
        precision: That of the convolutions: "fp32", "fp16" or "int8".
        calibration: The images, videos and folders from which int8 takes its ranges.
    """
    checkpoint = read_detector(source)
    profile = DataProfile.of(checkpoint)
    model = build_stored_model(checkpoint, source)
    _check_options(model, source, size, nms_from, precision, calibration)
    bands = profile.preprocessing.bands
    slicing = checkpoint["config"].get("slicing") or {}
    tiles = _calibration_tiles(calibration, profile, slicing, size) if calibration and size else []
    metadata = dict(profile.to_dict(), slicing=slicing) | ({} if precision == "fp32" else dict(precision=precision))
    proto = dense_graph(folded(model), bands, size)
    proto = in_float16(proto) if precision == "fp16" else proto
    content = described(proto, model, metadata)
    report = _check(model, content, path, bands, size, "fp16" if precision == "fp16" else "fp32")
    if precision == "int8":
        proto = in_int8(proto, tiles)
        quantised = OnnxNetwork(described(proto, model, metadata), path, 0.2, "cpu")
        share = _share_kept(OnnxNetwork(content, path, 0.3, "cpu"), quantised, tiles)
        if share is None:
            raise InputError(f"{path} was not written: the model finds nothing in the images to calibrate on.")
        report += f" In int8 it makes {share:.1%} of float32's detections on {len(tiles)} tiles."
    if nms_from is not None:
        add_nms(proto, replace(Selection.of(model.test_cfg), score_thr=nms_from))
        metadata["nms_score_thr"] = nms_from
    OutputFolder(path.parent).write_bytes(path.name, described(proto, model, metadata))
    return report
