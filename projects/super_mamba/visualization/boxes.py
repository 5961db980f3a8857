"""Detections drawn so that small objects stay visible: thin frames outside the box, and class names in a key."""

import colorsys
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..evaluation.matching import FALSE_ALARM, HIT, IGNORED, matcher
from ..evaluation.truth import ground_truth
from ..labels.scenes import Scene
from ..media.preprocessing import View
from ..structures import Instances
from .fonts import default_font, font_for, legible

GREY = (170, 170, 170)
MISSED = (255, 220, 0)
_OUTCOMES = {HIT: ("found", (40, 230, 130)), FALSE_ALARM: ("false", (255, 70, 70)), IGNORED: ("ignored", GREY)}


def class_colour(label: int) -> tuple[int, ...]:
    """Give a class its colour. They are bright hues, a golden angle apart."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.33 + 0.618 * label) % 1, 0.7, 1))


@lru_cache
def _font(size: int, text: str = "") -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_for(text) or default_font(), size)


class Mark(NamedTuple):
    corners: Sequence[float]
    kind: str  # its line in the key
    colour: tuple[int, ...]
    score: float | None = None


def _draw_key(pen: ImageDraw.ImageDraw, marks: Sequence[Mark], covered: np.ndarray, thickness: int) -> None:
    """Write the count of each kind in the corner where it hides least."""
    counts = sorted(Counter((mark.kind, mark.colour) for mark in marks).items())
    names = [legible(kind) for (kind, _), _ in counts]
    lines = [
        (f"{name}: {count}", colour, _font(12 * thickness, name))
        for name, ((_, colour), count) in zip(names, counts, strict=True)
    ]
    width = round(max((font.getlength(text) for text, _, font in lines), default=0)) + 8 * thickness
    height = (15 * len(lines) + 6) * thickness
    corners = product((0, max(covered.shape[0] - height, 0)), (0, max(covered.shape[1] - width, 0)))
    top, left = min(corners, key=lambda at: covered[at[0] : at[0] + height, at[1] : at[1] + width].sum())
    for row, (text, colour, font) in enumerate(lines):
        place = left + 4 * thickness, top + (3 + 15 * row) * thickness
        pen.text(place, text, colour, font, stroke_width=2, stroke_fill="black")


def draw_marks(image: np.ndarray, marks: Sequence[Mark]) -> Image.Image:
    """Draw on an RGB image. A score, in percent, goes above its box where it would cover no box or earlier score."""
    picture = Image.fromarray(image)
    pen = ImageDraw.Draw(picture)
    scale = max(round((image.shape[0] * image.shape[1]) ** 0.5 / 1000), 1)
    table = np.reshape([mark.corners for mark in marks], (-1, 4)).round().clip(min=0).astype(int)
    corners = table.tolist()
    # Frames thicken with the picture, but not so far that they would bury small neighbours.
    usual_side = np.median((table[:, 2:] - table[:, :2]).min(1)) if marks else 0
    thickness = int(np.clip(usual_side // 12, 1, scale))
    covered = np.zeros(image.shape[:2], bool)
    for (left, top, right, bottom), mark in zip(corners[::-1], marks[::-1], strict=True):
        frame = left - thickness, top - thickness, right + thickness - 1, bottom + thickness - 1
        pen.rectangle(frame, outline=mark.colour, width=thickness)
        covered[top:bottom, left:right] = True

    font = _font(9 * thickness)
    height = 10 * thickness
    for (left, top, _, _), mark in zip(corners, marks, strict=True):
        text = "" if mark.score is None else f"{mark.score * 100:.0f}"
        right = left + round(font.getlength(text))
        bottom = top - thickness
        if text and bottom >= height and not (space := covered[bottom - height : bottom, left:right]).any():
            space[:] = True
            pen.rectangle((left - thickness, bottom - height, right, bottom - 1), fill=mark.colour)
            pen.text((left, bottom - thickness), text, "black", font, anchor="ls")

    _draw_key(pen, marks, covered, min(scale, 3))
    return picture


def draw_view(view: View, marks: Sequence[Mark]) -> Image.Image:
    """Draw marks that are in the source's pixels. The picture of a very large source is smaller than it."""
    image = view.picture()
    scales = np.tile([image.shape[1] / view.width, image.shape[0] / view.height], 2)
    return draw_marks(image, [mark._replace(corners=scales * mark.corners) for mark in marks])


def class_mark(corners: Sequence[float], label: int, classes: Sequence[str], score: float | None = None) -> Mark:
    return Mark(corners, classes[label], class_colour(label), score)


def detection_marks(detections: Instances, classes: Sequence[str]) -> list[Mark]:
    objects = zip(detections.boxes, detections.labels, detections.scores, strict=True)
    return [class_mark(box, label, classes, score) for box, label, score in objects]


def mistake_marks(detections: Instances, scene: Scene, classes: Sequence[str], protocol: str = "coco") -> list[Mark]:
    """Mark one image's hits, false alarms and missed objects. The detections are best first."""
    truth = ground_truth([scene], classes)
    outcomes, partners = matcher(protocol)(truth, detections.in_image(0))
    missed = np.setdiff1d(np.flatnonzero(~truth.ignored), partners)
    marks = [Mark(truth.boxes[index], f"missed {classes[truth.labels[index]]}", MISSED) for index in missed]
    for mark, outcome in zip(detection_marks(detections, classes), outcomes, strict=True):
        word, colour = _OUTCOMES[outcome]
        marks.append(mark._replace(kind=f"{word} {mark.kind}", colour=colour))
    return marks
