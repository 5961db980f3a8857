"""Labelled images in memory."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import InputError
from ..identity import folded

Corners = tuple[float, float, float, float]  # left, top, right, bottom, in pixels
SPLITS = "train", "val", "test"
MAX_BOXES_AN_IMAGE = 100_000  # DOTA's most crowded scenes have tens of thousands of objects
POINT_SIZE = 12  # the side of the box that stands for a labelled point


@dataclass(slots=True)
class Box:
    corners: Corners
    name: str | None  # None, with `ignored`, stands for every class
    ignored: bool = False
    difficult: int = 0
    polygons: list[list[float]] | None = None  # each is x, y, x, y...; None is the box's own outline
    area: float | None = None  # the object's own, where its labels give it
    track_id: int | None = None  # the same for one object in every frame of its sequence
    score: float | None = None  # of a predicted label

    @property
    def size_area(self) -> float:
        """The area that decides the object's size bucket."""
        left, top, right, bottom = self.corners
        return self.area or round((right - left) * (bottom - top), 6)


@dataclass(slots=True)
class Scene:
    path: Path
    width: int
    height: int
    boxes: list[Box] = field(default_factory=list)
    partner: Path | None = None  # the infrared image of a pair
    id: int | str | None = None
    file_name: str = ""  # as its COCO file has it
    sequence: str | None = None  # the video or the folder that it is a frame of
    frame: int | None = None  # its place there, from 0
    gsd: float | None = None  # a pixel's size in metres, where the labels give it

    def inside(self, box: Box) -> Corners | None:
        """Give the part of a box inside the image, or None if that has no area. A size of 0 is unknown."""
        return clipped(box.corners, self.width or math.inf, self.height or math.inf)


@dataclass
class Split:
    path: Path
    scenes: list[Scene]
    category_ids: dict[str, int | str]  # by class name
    info: dict
    groups: set[str] = field(default_factory=set)  # the categories that are others' supercategory

    def with_only(self, classes: Iterable[str]) -> "Split":
        """Give a copy without the boxes of any other class."""
        wanted = set(map(folded, classes))
        names = {name for name in self.category_ids if folded(name) in wanted}
        scenes = [replace(scene, boxes=[box for box in scene.boxes if box.name in names]) for scene in self.scenes]
        return replace(self, scenes=scenes)


def clipped(corners: Corners, width: float, height: float) -> Corners | None:
    """Give the part of a box inside the image, or None if that has no area."""
    left = max(corners[0], 0)
    top = max(corners[1], 0)
    right = min(corners[2], width)
    bottom = min(corners[3], height)
    return (left, top, right, bottom) if left < right and top < bottom else None


def require_few_enough_boxes(scenes: Iterable[Scene], source: Path) -> None:
    for scene in scenes:
        if (count := len(scene.boxes)) > MAX_BOXES_AN_IMAGE:
            raise InputError(f"{source} gives {scene.path.name} {count:,} boxes; the limit is {MAX_BOXES_AN_IMAGE:,}.")


def bounds(points: list[float]) -> Corners:
    """Give the upright box around points, which are x, y, x, y..."""
    x = points[::2]
    y = points[1::2]
    return min(x), min(y), max(x), max(y)


def outline_of(corners: Corners) -> list[float]:
    left, top, right, bottom = corners
    return [left, top, right, top, right, bottom, left, bottom]


def box_around(x: float, y: float, width: float, height: float) -> Corners:
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def polygon_box(polygon: list[float], name: str | None, difficult: int = 0) -> Box:
    return Box(bounds(polygon), name, name is None, difficult, [polygon])


def rotated_outline(corners: Corners, degrees: float) -> list[float]:
    """Turn a box about its centre, clockwise on the screen, and give its four corners as x, y, x, y..."""
    left, top, right, bottom = corners
    centre = complex(left + right, top + bottom) / 2
    turn = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    points = complex(left, top), complex(right, top), complex(right, bottom), complex(left, bottom)
    turned = [centre + (point - centre) * turn for point in points]
    return [round(value, 2) for point in turned for value in (point.real, point.imag)]
