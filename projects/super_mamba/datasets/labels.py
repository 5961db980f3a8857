"""Labelled images in memory, and the COCO JSON files that hold them."""

import json
import math
import os
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files import write_json

Corners = tuple[float, float, float, float]  # left, top, right, bottom, in pixels


@dataclass
class Box:
    corners: Corners
    name: str | None  # None, with `ignored`, stands for every class
    ignored: bool = False
    difficult: bool = False


@dataclass
class Scene:
    path: Path
    width: int
    height: int
    boxes: list[Box] = field(default_factory=list)


def clipped(corners: Corners, width: int, height: int) -> Corners | None:
    """The part of a box inside the image, or None if that has no area."""
    left, top, right, bottom = max(corners[0], 0), max(corners[1], 0), min(corners[2], width), min(corners[3], height)
    return (left, top, right, bottom) if left < right and top < bottom else None


def write_split(path: Path, scenes: list[Scene], classes: list[str]) -> None:
    """An ignored region becomes a crowd box of each class that it stands for, which every COCO scorer understands."""
    ids = {name: number for number, name in enumerate(classes, 1)}
    folder = path.parent.resolve()
    images: list[dict] = []
    annotations: list[dict] = []
    for image_id, scene in enumerate(scenes, 1):
        file_name = Path(os.path.relpath(scene.path.parent.resolve() / scene.path.name, folder)).as_posix()
        images.append(dict(id=image_id, file_name=file_name, width=scene.width, height=scene.height))
        for box in scene.boxes:
            left, top, right, bottom = box.corners
            for name in classes if box.name is None else [box.name]:
                annotations.append(
                    dict(
                        id=len(annotations) + 1,
                        image_id=image_id,
                        category_id=ids[name],
                        bbox=[left, top, right - left, bottom - top],
                        area=(right - left) * (bottom - top),
                        segmentation=[[left, top, right, top, right, bottom, left, bottom]],
                        iscrowd=int(box.ignored),
                        difficult=int(box.difficult),
                    )
                )
    categories = [dict(id=number, name=name) for name, number in ids.items()]
    write_json(path, dict(info={}, images=images, annotations=annotations, categories=categories))


def read_split(path: Path) -> tuple[list[Scene], dict[str, int | str]]:
    """The scenes of a COCO file, with boxes clipped to their images, and each class's id by name."""
    try:
        return _parse(json.loads(path.read_bytes()), path.parent)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error
    except KeyError as error:
        raise InputError(f"{path} is not a COCO label file: the key {error} is missing.") from error
    except (TypeError, ValueError) as error:
        raise InputError(f"{path} is not a usable COCO label file: {error}.") from error


def _refuse_repeats(values: list[Any], what: str) -> None:
    for value, count in Counter(values).most_common(1):
        if count > 1:
            raise ValueError(f"the {what} {value!r} is used {count} times")


def _parse(coco: dict, folder: Path) -> tuple[list[Scene], dict[str, int | str]]:
    _refuse_repeats([image["id"] for image in coco["images"]], "image id")
    for key in ("id", "name"):
        _refuse_repeats([category[key] for category in coco["categories"]], f"category {key}")
    names = {category["id"]: str(category["name"]) for category in coco["categories"]}
    scenes = {
        image["id"]: Scene(folder / image["file_name"], int(image["width"]), int(image["height"]))
        for image in coco["images"]
    }
    for number, annotation in enumerate(coco["annotations"], 1):
        for key, known in (("image_id", scenes), ("category_id", names)):
            if annotation[key] not in known:
                raise ValueError(f"annotation {number} has the {key} {annotation[key]!r}, which is not listed")
        scene, bbox = scenes[annotation["image_id"]], [float(value) for value in annotation["bbox"]]
        if len(bbox) != 4 or not all(map(math.isfinite, bbox)):
            raise ValueError(f"annotation {number} has the bbox {bbox}, which is not four numbers")
        corners = clipped((bbox[0], bbox[1], bbox[0] + bbox[2], bbox[1] + bbox[3]), scene.width, scene.height)
        if corners is None:
            raise ValueError(f"annotation {number} has the bbox {bbox}, which has no area inside {scene.path.name}")
        ignored = bool(int(annotation.get("iscrowd", 0)) or int(annotation.get("ignore", 0)))
        scene.boxes.append(Box(corners, names[annotation["category_id"]], ignored))
    return list(scenes.values()), {name: number for number, name in names.items()}
