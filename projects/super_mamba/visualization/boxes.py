"""Detections drawn so that small objects stay visible: thin frames outside the box, and class names in a key."""

import colorsys
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from matplotlib.font_manager import findfont
from mmengine.structures import InstanceData
from PIL import Image, ImageDraw, ImageFont

from ..errors import InputError
from ..files import relative_names


def class_colour(label: int) -> tuple[int, ...]:
    """Bright hues, a golden angle apart."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.33 + 0.618 * label) % 1, 0.8, 1))


@lru_cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(str(findfont("DejaVu Sans")), size)


def draw_detections(image: np.ndarray, detections: InstanceData, classes: Sequence[str]) -> Image.Image:
    """`image` is RGB. A score, in percent, goes above its box where it would cover no box and no higher score."""
    picture = Image.fromarray(image)
    pen, thickness = ImageDraw.Draw(picture), max(round(max(picture.size) / 1000), 1)
    corners, labels = detections.bboxes.round().int().tolist(), detections.labels.tolist()
    covered = np.zeros(image.shape[:2], bool)
    for (left, top, right, bottom), label in zip(corners[::-1], labels[::-1], strict=True):
        frame = left - thickness, top - thickness, right + thickness - 1, bottom + thickness - 1
        pen.rectangle(frame, outline=class_colour(label), width=thickness)
        covered[top:bottom, left:right] = True

    font, height = _font(9 * thickness), 10 * thickness
    for (left, top, _, _), label, score in zip(corners, labels, detections.scores.tolist(), strict=True):
        text = f"{score * 100:.0f}"
        right, bottom = left + round(font.getlength(text)), top - thickness
        if bottom >= height and not (space := covered[bottom - height : bottom, left:right]).any():
            space[:] = True
            pen.rectangle((left - thickness, bottom - height, right, bottom - 1), fill=class_colour(label))
            pen.text((left, bottom - thickness), text, "black", font, anchor="ls")

    for row, (label, count) in enumerate(sorted(Counter(labels).items())):
        place = 4 * thickness, (3 + 15 * row) * thickness
        pen.text(
            place,
            f"{classes[label]}: {count}",
            class_colour(label),
            _font(12 * thickness),
            stroke_width=2,
            stroke_fill="black",
        )
    return picture


def picture_paths(sources: Sequence[Path], folder: Path) -> list[Path]:
    """A JPEG path under `folder` for each source. Sources of one name stay apart, and none is overwritten."""
    names = relative_names(sources)
    paths = [folder / (name if name.suffix.lower() in (".jpg", ".jpeg") else f"{name}.jpg") for name in names]
    if clash := {path.resolve() for path in paths} & {source.resolve() for source in sources}:
        raise InputError(f"A drawn picture would overwrite {min(clash)}. Choose another output folder.")
    return paths


def save_picture(picture: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, "JPEG", quality=92, subsampling=0)  # full colour resolution keeps thin frames sharp
