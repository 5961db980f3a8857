"""Detections drawn so that small objects stay visible: thin frames outside the box, and class names in a key."""

import colorsys
from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image, ImageDraw

from ..evaluation.matching import FALSE_ALARM, HIT, IGNORED, matcher
from ..evaluation.truth import ground_truth
from ..labels.scenes import Scene
from ..media.preprocessing import View
from ..structures import Instances
from ..structures.rectangles import to_quads, to_rectangles
from .fonts import legible, sized_font

GREY = (170, 170, 170)
MISSED = (255, 220, 0)
_OUTCOMES = {HIT: ("found", (40, 230, 130)), FALSE_ALARM: ("false", (255, 70, 70)), IGNORED: ("ignored", GREY)}


def class_colour(label: int) -> tuple[int, ...]:
    """Give a class its colour. They are bright hues, a golden angle apart."""
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb((0.33 + 0.618 * label) % 1, 0.7, 1))


class Mark(NamedTuple):
    corners: Any  # left, top, right and bottom, or an oriented box's corners [4, 2]
    kind: str  # its line in the key
    colour: tuple[int, ...]
    tag: str = ""  # written above it, where there is room


def _draw_key(pen: ImageDraw.ImageDraw, marks: Sequence[Mark], covered: np.ndarray, thickness: int) -> None:
    """Write the count of each kind in the corner where it hides least."""
    counts = sorted(Counter((mark.kind, mark.colour) for mark in marks).items())
    names = [legible(kind) for (kind, _), _ in counts]
    lines = [
        (f"{name}: {count}", colour, sized_font(12 * thickness, name))
        for name, ((_, colour), count) in zip(names, counts, strict=True)
    ]
    width = round(max((font.getlength(text) for text, _, font in lines), default=0)) + 8 * thickness
    height = (15 * len(lines) + 6) * thickness
    corners = product((0, max(covered.shape[0] - height, 0)), (0, max(covered.shape[1] - width, 0)))
    top, left = min(corners, key=lambda at: covered[at[0] : at[0] + height, at[1] : at[1] + width].sum())
    for row, (text, colour, font) in enumerate(lines):
        place = left + 4 * thickness, top + (3 + 15 * row) * thickness
        pen.text(place, text, colour, font, stroke_width=2, stroke_fill="black")


def _with_oriented_frames(
    image: np.ndarray, rectangles: np.ndarray, marks: Sequence[Mark], thickness: int
) -> np.ndarray:
    """Give a copy of an image with a smooth line just outside each rectangle."""
    image = image.copy()
    frames = to_quads(rectangles + thickness * np.array([0, 0, 1, 1, 0])) - 0.5  # OpenCV counts from pixel centres
    for frame, mark in zip((16 * frames).round().astype(np.int32)[::-1], marks[::-1], strict=True):
        cv2.polylines(image, [frame], True, mark.colour, thickness, cv2.LINE_AA, shift=4)
    return image


def draw_marks(image: np.ndarray, marks: Sequence[Mark]) -> Image.Image:
    """Draw on an RGB image. A tag goes above its box, unless it would cover a tag, or is a score over a box."""
    objects = Instances.of([mark.corners for mark in marks], np.zeros(len(marks)))
    rectangles = to_rectangles(objects.polygons)
    corners = objects.boxes.round().clip(min=0).astype(int).tolist()
    scale = max(round((image.shape[0] * image.shape[1]) ** 0.5 / 1000), 1)
    # Frames thicken with the picture, but not so far that they would bury small neighbours.
    usual_side = np.median(rectangles[:, 3]) if marks else 0
    thickness = int(np.clip(usual_side // 12, 1, scale))
    picture = Image.fromarray(
        _with_oriented_frames(image, rectangles, marks, thickness) if objects.is_oriented else image
    )
    pen = ImageDraw.Draw(picture)
    covered = np.zeros(image.shape[:2], bool)
    for (left, top, right, bottom), mark in zip(corners[::-1], marks[::-1], strict=True):
        covered[top:bottom, left:right] = True
        if not objects.is_oriented:
            frame = left - thickness, top - thickness, right + thickness - 1, bottom + thickness - 1
            pen.rectangle(frame, outline=mark.colour, width=thickness)

    # A tag stands on its box's highest corner, or on the left one of two that are about level.
    highest = (objects.polygons @ (0.05, 1)).argmin(1)
    lefts = objects.polygons[range(len(marks)), highest, 0].round().clip(min=0).astype(int).tolist()
    font = sized_font(9 * thickness)
    height = 10 * thickness
    tagged = np.zeros_like(covered)
    for left, (_, top, _, _), mark in zip(lefts, corners, marks, strict=True):
        text = mark.tag
        right = left + round(font.getlength(text))
        bottom = top - thickness
        space = np.s_[bottom - height : bottom, left:right]
        if text and bottom >= height and not (tagged if text.startswith("#") else covered)[space].any():
            covered[space] = tagged[space] = True
            pen.rectangle((left - thickness, bottom - height, right, bottom - 1), fill=mark.colour)
            pen.text((left, bottom - thickness), text, "black", font, anchor="ls")

    _draw_key(pen, marks, covered, min(scale, 3))
    return picture


def draw_view(view: View, marks: Sequence[Mark], image: np.ndarray | None = None) -> Image.Image:
    """Draw marks that are in the source's pixels. The picture of a very large source is smaller than it.

    `image` is the view's picture, if something has already been drawn into it.
    """
    image = view.picture() if image is None else image
    objects = Instances.of([mark.corners for mark in marks], np.zeros(len(marks)))
    shapes = objects.scaled((image.shape[1] / view.width, image.shape[0] / view.height)).shapes
    return draw_marks(image, [mark._replace(corners=shape) for mark, shape in zip(marks, shapes, strict=True)])


def class_mark(corners: Any, label: int, classes: Sequence[str], tag: str = "") -> Mark:
    return Mark(corners, classes[label], class_colour(label), tag)


def detection_marks(detections: Instances, classes: Sequence[str]) -> list[Mark]:
    """Tag each detection with its score in percent, or with its track's id."""
    tags = [f"{100 * score:.0f}" for score in detections.scores]
    if detections.track_ids is not None:
        tags = [f"#{number}" * (number > 0) for number in detections.track_ids.tolist()]
    objects = zip(detections.shapes, detections.labels, tags, strict=True)
    return [class_mark(box, label, classes, tag) for box, label, tag in objects]


def mistake_marks(detections: Instances, scene: Scene, classes: Sequence[str], protocol: str = "coco") -> list[Mark]:
    """Mark one image's hits, false alarms and missed objects. The detections are best first."""
    truth = ground_truth([scene], classes, detections.is_oriented)
    outcomes, partners = matcher(protocol)(truth, detections.in_image(0))
    missed = np.setdiff1d(np.flatnonzero(~truth.ignored), partners)
    marks = [Mark(truth.shapes[index], f"missed {classes[truth.labels[index]]}", MISSED) for index in missed]
    for mark, outcome in zip(detection_marks(detections, classes), outcomes, strict=True):
        word, colour = _OUTCOMES[outcome]
        marks.append(mark._replace(kind=f"{word} {mark.kind}", colour=colour))
    return marks
