"""Labelled images in memory, and the COCO JSON files that hold them."""

import json
import math
import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from ..errors import InputError
from ..files import write_json

Corners = tuple[float, float, float, float]  # left, top, right, bottom, in pixels
# COCO's train2017 is 470 MB of JSON, and DOTA's most crowded scenes have tens of thousands of objects.
MAX_JSON_BYTES, MAX_TEXT_BYTES, MAX_BOXES_AN_IMAGE = 2_000_000_000, 100_000_000, 100_000


@dataclass(slots=True)
class Box:
    corners: Corners
    name: str | None  # None, with `ignored`, stands for every class
    ignored: bool = False
    difficult: int = 0
    polygons: list[list[float]] | None = None  # each is x, y, x, y...; None is the box's own outline
    area: float | None = None  # for COCO's size buckets; None is the box's own


@dataclass(slots=True)
class Scene:
    path: Path
    width: int
    height: int
    boxes: list[Box] = field(default_factory=list)
    partner: Path | None = None  # the infrared image of a pair
    id: int | str | None = None

    def inside(self, box: Box) -> Corners | None:
        """The part of a box inside the image, or None if that has no area. A size of 0 is unknown."""
        return clipped(box.corners, self.width or math.inf, self.height or math.inf)


@dataclass
class Split:
    path: Path
    scenes: list[Scene]
    category_ids: dict[str, int | str]  # by class name
    info: dict


def clipped(corners: Corners, width: float, height: float) -> Corners | None:
    """The part of a box inside the image, or None if that has no area."""
    left, top, right, bottom = max(corners[0], 0), max(corners[1], 0), min(corners[2], width), min(corners[3], height)
    return (left, top, right, bottom) if left < right and top < bottom else None


def require_few_enough_boxes(scenes: Iterable[Scene], source: Path) -> None:
    for scene in scenes:
        if (count := len(scene.boxes)) > MAX_BOXES_AN_IMAGE:
            raise InputError(f"{source} gives {scene.path.name} {count:,} boxes; the limit is {MAX_BOXES_AN_IMAGE:,}.")


def class_name(text: Any) -> str:
    """The same whether a file has spaces around it, or accents as macOS stores them."""
    if text is None or not str(text).strip():
        raise ValueError("a class has no name")
    return unicodedata.normalize("NFC", str(text).strip())


def polygon_box(polygon: list[float], name: str | None, difficult: int = 0) -> Box:
    x, y = polygon[::2], polygon[1::2]
    return Box((min(x), min(y), max(x), max(y)), name, name is None, difficult, [polygon])


def write_split(path: Path, scenes: list[Scene], classes: list[str], info: dict | None = None) -> None:
    """An ignored region becomes a crowd box of each class that it stands for, which every COCO scorer understands."""
    ids = {name: number for number, name in enumerate(classes, 1)}
    from_here = lru_cache(lambda folder: Path(os.path.relpath(folder.resolve(), path.parent.resolve())))
    images: list[dict] = []
    annotations: list[dict] = []
    for image_id, scene in enumerate(scenes, 1):
        files = {"file_name": scene.path, "infrared_file_name": scene.partner}
        names = {key: (from_here(file.parent) / file.name).as_posix() for key, file in files.items() if file}
        images.append(dict(id=image_id, **names, width=scene.width, height=scene.height))
        for box in scene.boxes:
            left, top, right, bottom = box.corners
            for name in classes if box.name is None else [box.name]:
                annotations.append(
                    dict(
                        id=len(annotations) + 1,
                        image_id=image_id,
                        category_id=ids[name],
                        bbox=[left, top, right - left, bottom - top],
                        area=box.area or (right - left) * (bottom - top),
                        segmentation=box.polygons or [[left, top, right, top, right, bottom, left, bottom]],
                        iscrowd=int(box.ignored),
                        difficult=box.difficult,
                    )
                )
    categories = [dict(id=number, name=name) for name, number in ids.items()]
    write_json(path, dict(info=info or {}, images=images, annotations=annotations, categories=categories))


def read_label_file(path: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    try:
        if (size := path.stat().st_size) > limit:
            raise InputError(f"{path} has {size:,} bytes; the limit is {limit:,}.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def read_json(path: Path) -> Any:
    content = read_label_file(path, MAX_JSON_BYTES)
    try:
        return json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}.") from error


def parse_bbox(bbox: Any) -> Corners:
    try:
        left, top, width, height = map(float, bbox)
        if math.isfinite(left + top + width + height) and width >= 0 and height >= 0:
            return left, top, left + width, top + height
    except (TypeError, ValueError):
        pass
    raise ValueError(f"the bbox {bbox!r} is not four numbers: left, top, width and height")


def read_split(path: Path, drop: Callable[[str], None] | None = None) -> Split:
    """A bad annotation is an error, unless there is `drop` to tell of it. The id 7 and the id "7" are the same."""
    coco = read_json(path)
    try:
        split = _parse(coco, path, drop)
    except KeyError as error:
        raise InputError(f"{path} is not a COCO label file: the key {error} is missing.") from error
    except (AttributeError, OverflowError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a usable COCO label file: {error}.") from error
    require_few_enough_boxes(split.scenes, path)
    return split


_splits_in_use: WeakValueDictionary[tuple, Split] = WeakValueDictionary()


def shared_split(path: Path) -> Split:
    """A split that is not to be changed. While one caller holds it, others get it without parsing the file again."""
    if not path.is_file():
        raise InputError(f"{path} is not a label file.")
    status = path.stat()
    key = path, status.st_ino, status.st_size, status.st_ctime_ns
    _splits_in_use[key] = split = _splits_in_use.get(key) or read_split(path)
    return split


def _refuse_repeats(items: list[dict], key: str, what: str) -> None:
    for value, count in Counter(str(item[key]) for item in items if key in item).most_common(1):
        if count > 1:
            raise ValueError(f"the {what} {value!r} is used {count} times")


def _scene(image: dict, folder: Path) -> Scene:
    name = image["filename" if "filename" in image else "file_name"].replace("\\", "/")
    partner = folder / image["infrared_file_name"] if "infrared_file_name" in image else None
    return Scene(folder / name, int(image.get("width", 0)), int(image.get("height", 0)), [], partner, image["id"])


def _box(annotation: dict, name: str) -> Box:
    polygons = annotation.get("segmentation")
    ignored = bool(int(annotation.get("iscrowd") or 0) or int(annotation.get("ignore") or 0))
    return Box(
        parse_bbox(annotation.get("bbox")),
        name,
        ignored,
        int(annotation.get("difficult") or 0),
        polygons if isinstance(polygons, list) and polygons and isinstance(polygons[0], list) else None,
        float(annotation.get("area") or 0) or None,
    )


def _parse(coco: dict, path: Path, drop: Callable[[str], None] | None) -> Split:
    # HIT-UAV's own files say "annotation" and "filename", and a test split may have no annotations at all.
    images, categories = coco["images"], coco["categories"]
    annotations = coco.get("annotations") or coco.get("annotation") or []
    categories = [dict(category, name=class_name(category["name"])) for category in categories]
    _refuse_repeats(images, "id", "image id")
    _refuse_repeats(categories, "id", "category id")
    _refuse_repeats(categories, "name", "category name")
    if not drop:  # a converter numbers the annotations anew
        _refuse_repeats(annotations, "id", "annotation id")
    names = {str(category["id"]): category["name"] for category in categories}
    scenes = {str(image["id"]): _scene(image, path.parent) for image in images}
    for number, annotation in enumerate(annotations, 1):
        try:
            scene, name = scenes.get(str(annotation.get("image_id"))), names.get(str(annotation.get("category_id")))
            if scene is None or name is None:
                key = "category_id" if scene else "image_id"
                raise ValueError(f"the {key} {annotation.get(key)!r} is not listed")
            scene.boxes.append(_box(annotation, name))
        except ValueError as error:
            if not drop:
                raise ValueError(f"annotation {number}: {error}") from error
            drop(f"{path}, annotation {number}: {error}")
    ids = {category["name"]: category["id"] for category in categories}
    return Split(path, list(scenes.values()), ids, coco["info"] if isinstance(coco.get("info"), dict) else {})
