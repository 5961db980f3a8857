"""Pascal VOC: an XML file for each image."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from lxml import etree
from lxml.builder import E

from ...errors import InputError
from ...identity import class_name
from ...structures.rectangles import to_rectangles
from ..conversion import Conversion, empty_scene, require_size
from ..scenes import Box, Scene, bounds, box_around, polygon_box, rotated_outline
from ..search import label_names, pair_labels
from ..source import SourceFolder
from ..splits import find_splits
from ..text import decimal, numbers, read_xml, text_lines, without_controls


def _values(element: Any, paths: str) -> list[float]:
    return numbers(element.findtext(path, "") for path in paths.split())


def _oriented_shapes(item: Any) -> list[Any]:
    polygons = [shape for shape in item.findall("polygon") if shape.find("x3") is not None]
    return item.findall("rotated_bndbox") or item.findall("robndbox") or polygons


def _shapes(item: Any) -> list[Any]:
    """Give an object's upright boxes, or else its oriented ones. Some datasets put several into one object."""
    return item.findall("bndbox") or _oriented_shapes(item)


def _outline(shape: Any) -> list[float]:
    if shape.tag == "robndbox":  # roLabelImg's
        x, y, width, height, radians = _values(shape, "cx cy w h angle")
        return rotated_outline(box_around(x, y, width, height), math.degrees(radians))
    # SSDD's <rotated_bndbox>, and the <polygon> of DroneVehicle and Roboflow, number their corners.
    values = {child.tag: child.text or "" for child in shape}
    count = (
        4 if shape.tag == "rotated_bndbox" else next(n for n in range(3, len(values) + 3) if f"x{n + 1}" not in values)
    )
    return numbers(values.get(f"{axis}{number}", "") for number in range(1, count + 1) for axis in "xy")


def _box(item: Any, shape: Any) -> Box:
    name = class_name(item.findtext("name"))
    difficult = int(item.findtext("difficult", "").strip().lower() in ("1", "true"))
    if shape.tag != "bndbox":
        return polygon_box(_outline(shape), name, difficult)
    corners = bounds(_values(shape, "xmin ymin xmax ymax"))  # a box may be drawn from any corner
    # CVAT writes a rotated box as it was before it was turned.
    if degrees := numbers([item.findtext("attributes/attribute[name='rotation']/value") or 0])[0]:
        return polygon_box(rotated_outline(corners, degrees), name, difficult)
    # An object may have both kinds of box, as in SSDD's full release. Each kind of model then learns its own.
    polygons = list(map(_outline, _oriented_shapes(item))) if len(item.findall("bndbox")) == 1 else []
    return Box(corners, name, difficult=difficult, polygons=polygons or None)


def add_voc_boxes(conversion: Conversion, scene: Scene, label_file: Path) -> Scene:
    root = read_xml(label_file)
    if root.tag != "annotation":
        advice = " For CVAT's own XML, the format is cvat." * (root.tag == "annotations")
        raise InputError(f"{label_file} is not a VOC file: it starts with <{root.tag}>, not <annotation>.{advice}")
    try:
        width, height = _values(root, "size/width size/height")
    except ValueError:
        width = height = 0  # labelling tools often leave the size empty or zero
    require_size(scene, width, height, label_file)
    for item in root.iter("object"):
        where = f"{label_file}, line {item.sourceline}"
        if not (shapes := _shapes(item)):
            conversion.dropped.append(f"{where}: the object has no <bndbox>")
        for shape in shapes:
            with conversion.dropping_bad_row(where):
                conversion.add_box(scene, _box(item, shape), where)
    return scene


def read_voc_scenes(source: SourceFolder) -> Conversion:
    label_files = [file for file in source.with_suffix(".xml") if not file.name.lower().endswith(".aux.xml")]
    if not label_files:
        raise InputError(f"{source.path} has no XML files. A VOC dataset has one for each image, with its name.")
    labels = pair_labels(source, label_files, source.images())
    source.skip(label_files, "no image has its name, or the image has another label file")
    conversion = Conversion(source)
    if labels:
        splits = find_splits(source, labels)
        conversion.read_splits(splits, lambda image: add_voc_boxes(conversion, empty_scene(image), labels[image]))
    return conversion


def read_voc(source: SourceFolder) -> Conversion:
    conversion = read_voc_scenes(source)
    conversion.settle_classes()
    return conversion.finish()


def _object_element(box: Box) -> Any:
    """An oriented box is written as CVAT takes it: as it was before it was turned, with its rotation in degrees."""
    corners = box.corners
    attributes = []
    if box.polygons:
        x, y, width, height, radians = to_rectangles(np.reshape(box.polygons, (1, 4, 2)))[0]
        corners = box_around(x, y, width, height)
        rotation = E.attribute(E.name("rotation"), E.value(decimal(math.degrees(radians) % 360, 4)))
        attributes.append(E.attributes(rotation))
    sides = (E(tag, decimal(value)) for tag, value in zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True))
    name = E.name(without_controls(str(box.name)))
    return E.object(name, E.truncated("0"), E.difficult("0"), E.bndbox(*sides), *attributes)


def write_voc(scenes: Sequence[Scene], classes: Sequence[str]) -> dict[str, bytes]:
    files = {}
    for name, scene in zip(label_names(scenes, ".xml"), scenes, strict=True):
        size = E.size(E.width(str(scene.width)), E.height(str(scene.height)), E.depth("3"))
        root = E.annotation(E.filename(without_controls(scene.file_name)), size, *map(_object_element, scene.boxes))
        files[f"Annotations/{name}"] = etree.tostring(root, encoding="utf-8", pretty_print=True)
    return files | {
        "ImageSets/Main/default.txt": text_lines(label_names(scenes, "")),
        "labelmap.txt": text_lines(["# label:color_rgb:parts:actions", *(f"{name}:::" for name in classes)]),
    }
