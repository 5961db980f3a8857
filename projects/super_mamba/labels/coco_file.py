"""The project's label format: a COCO JSON file for each split."""

import json
import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from ..errors import InputError
from ..files import absolute, relative_path, replacing
from ..identity import class_name
from ..memory import without_collection
from .scenes import Box, Corners, Scene, Split, bounds, outline_of, require_few_enough_boxes, rotated_outline
from .text import numbers, read_json


def _file_names(scene: Scene, from_here: Callable[[Path], Path]) -> dict[str, str]:
    files = {"file_name": scene.path, "infrared_file_name": scene.partner}
    return {key: (from_here(file.parent) / file.name).as_posix() for key, file in files.items() if file}


def split_json(folder: Path | None, scenes: Sequence[Scene], classes: Sequence[str], info: dict | None = None) -> bytes:
    """Give the content of a label file that is to lie in `folder`.

    An ignored region becomes a crowd box of each class that it stands for, which every COCO scorer understands.
    With no folder, the file is for a labelling tool. Images then go by their `file_name`, and an upright box gets no
    polygon, which the tool would import in its place.
    """
    ids = {name: number for number, name in enumerate(classes, 1)}
    from_here = cache(lambda image_folder: relative_path(absolute(image_folder), Path(folder or "").resolve()))
    images: list[dict] = []
    annotations: list[dict] = []
    for image_id, scene in enumerate(scenes, 1):
        names = _file_names(scene, from_here) if folder else dict(file_name=scene.file_name)
        images.append(dict(id=image_id, **names, width=scene.width, height=scene.height))
        if scene.sequence:
            images[-1].update(sequence=scene.sequence, frame=scene.frame)
        if scene.gsd:
            images[-1]["gsd"] = scene.gsd
        for box in scene.boxes:
            left, top, right, bottom = box.corners
            outline = [outline_of(box.corners)] if folder else []
            for name in classes if box.name is None else [box.name]:
                annotations.append(
                    dict(
                        id=len(annotations) + 1,
                        image_id=image_id,
                        category_id=ids[name],
                        bbox=[left, top, right - left, bottom - top],
                        area=box.size_area,
                        segmentation=box.polygons or outline,
                        iscrowd=int(box.ignored),
                        difficult=box.difficult,
                    )
                )
                if box.track_id is not None:
                    annotations[-1]["track_id"] = box.track_id
                if box.score is not None:
                    annotations[-1]["score"] = box.score
    categories = [dict(id=number, name=name) for name, number in ids.items()]
    return json.dumps(dict(info=info or {}, images=images, annotations=annotations, categories=categories)).encode()


def write_split(path: Path, scenes: list[Scene], classes: list[str], info: dict | None = None) -> None:
    with replacing(path) as file:
        file.write(split_json(path.parent, scenes, classes, info))


def parse_bbox(bbox: Any) -> Corners:
    try:
        left, top, width, height = map(float, bbox)
        if math.isfinite(left + top + width + height) and width >= 0 and height >= 0:
            return left, top, left + width, top + height
    except (TypeError, ValueError):
        pass
    raise ValueError(f"the bbox {bbox!r} is not four numbers: left, top, width and height")


def id_text(value: Any) -> str:
    """Give the form in which ids are compared: 7, 7.0 and "7" are the same."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


@without_collection()
def read_split(path: Path, drop: Callable[[str], None] | None = None) -> Split:
    """Read a label file. A bad annotation is an error, unless there is `drop` to tell of it."""
    return parse_split(read_json(path), path, drop)


def listed_scenes(path: Path) -> list[Scene]:
    """Read a label file's images, without their boxes."""
    coco = read_json(path)
    return parse_split(coco | dict(annotations=[]) if isinstance(coco, dict) else coco, path).scenes


def parse_split(coco: Any, path: Path, drop: Callable[[str], None] | None = None) -> Split:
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
    """Give a split that is not to be changed. While one caller holds it, others get it without parsing it again."""
    if not path.is_file():
        raise InputError(f"{path} is not a label file.")
    status = path.stat()
    key = path, status.st_ino, status.st_size, status.st_ctime_ns
    _splits_in_use[key] = split = _splits_in_use.get(key) or read_split(path)
    return split


def _refuse_repeats(items: list[dict], key: str, what: str) -> None:
    for value, count in Counter(id_text(item[key]) for item in items if key in item).most_common(1):
        if count > 1:
            raise ValueError(f"the {what} {value!r} is used {count} times")


def _scene(image: dict, folder: Path) -> Scene:
    name = image["filename" if "filename" in image else "file_name"].replace("\\", "/")
    partner = folder / image["infrared_file_name"] if image.get("infrared_file_name") else None
    width, height = (int(float(image.get(side) or 0)) for side in ("width", "height"))
    sequence = str(image["sequence"]) if "sequence" in image else None
    frame = image["frame"] if isinstance(image.get("frame"), int) else None
    gsd = image["gsd"] if isinstance(image.get("gsd"), int | float) and 0 < image["gsd"] < math.inf else None
    return Scene(folder / name, width, height, [], partner, image["id"], name, sequence, frame, gsd)


def _is_polygon(values: Any) -> bool:
    try:
        return len(values) >= 6 and len(values) % 2 == 0 and math.isfinite(sum(values))
    except TypeError:
        return False


def parse_polygons(segmentation: Any) -> list[list[float]] | None:
    """Give an annotation's polygons. A mask in run-length form has none."""
    if not isinstance(segmentation, list) or not segmentation:
        return None
    polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
    return list(filter(_is_polygon, polygons)) or None


def _box(annotation: dict, name: str) -> Box:
    polygons = parse_polygons(annotation.get("segmentation"))
    if polygons and not annotation.get("bbox"):
        corners = bounds(numbers(value for polygon in polygons for value in polygon))
    else:
        corners = parse_bbox(annotation.get("bbox"))
    attributes = annotation.get("attributes")
    # CVAT writes a rotated box as it was before it was turned.
    if isinstance(attributes, dict) and not polygons and (degrees := numbers([attributes.get("rotation") or 0])[0]):
        polygons = [rotated_outline(corners, degrees)]
        corners = bounds(polygons[0])
    ignored = bool(int(annotation.get("iscrowd") or 0) or int(annotation.get("ignore") or 0))
    difficult = int(annotation.get("difficult") or 0)
    track_id = annotation["track_id"] if isinstance(annotation.get("track_id"), int) else None
    return Box(corners, name, ignored, difficult, polygons, float(annotation.get("area") or 0) or None, track_id)


def _parse(coco: dict, path: Path, drop: Callable[[str], None] | None) -> Split:
    # HIT-UAV's own files say "annotation" and "filename", and a test split may have no annotations at all.
    images = coco["images"]
    annotations = coco.get("annotations") or coco.get("annotation") or []
    categories = [dict(category, name=class_name(category["name"])) for category in coco["categories"]]
    _refuse_repeats(images, "id", "image id")
    _refuse_repeats(categories, "id", "category id")
    if not drop:  # a converter joins classes of one name, and numbers the annotations anew
        _refuse_repeats(categories, "name", "category name")
        _refuse_repeats(annotations, "id", "annotation id")
    names = {id_text(category["id"]): category["name"] for category in categories}
    scenes = {id_text(image["id"]): _scene(image, path.parent) for image in images}
    for number, annotation in enumerate(annotations, 1):
        try:
            scene = scenes.get(id_text(annotation.get("image_id")))
            name = names.get(id_text(annotation.get("category_id")))
            if scene is None or name is None:
                key = "category_id" if scene else "image_id"
                raise ValueError(f"the {key} {annotation.get(key)!r} is not listed")
            scene.boxes.append(_box(annotation, name))
        except ValueError as error:
            if not drop:
                raise ValueError(f"annotation {number}: {error}") from error
            drop(f"{path}, annotation {number}: {error}")
    ids = {category["name"]: category["id"] for category in categories}
    groups = {str(x.get("supercategory")) for x in categories if x.get("supercategory") != x["name"]} & ids.keys()
    return Split(path, list(scenes.values()), ids, coco["info"] if isinstance(coco.get("info"), dict) else {}, groups)
