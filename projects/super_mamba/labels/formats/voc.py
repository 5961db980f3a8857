"""Pascal VOC: an XML file for each image."""

import math
from codecs import BOM_UTF8
from pathlib import Path
from typing import Any

from lxml import etree

from ...errors import InputError
from ...identity import class_name
from ..conversion import Conversion, empty_scene, require_size
from ..scenes import Box, Scene, bounds, polygon_box, rotated_outline
from ..search import pair_labels
from ..source import SourceFolder
from ..splits import find_splits
from ..text import numbers, read_label_file


def _parsed(path: Path) -> Any:
    """Give the root element, with every tag in lower case and without its namespace."""
    content = read_label_file(path).removeprefix(BOM_UTF8).lstrip()
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(content, parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"{path} cannot be read as XML: {error.msg}.") from error
    definitions = root.getroottree().docinfo.internalDTD
    if definitions is not None and definitions.entities():
        raise InputError(f"{path} cannot be read as XML: it defines entities.")
    for element in root.iter(etree.Element):
        element.tag = element.tag.rpartition("}")[2].lower()
    return root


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
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        return rotated_outline(corners, math.degrees(radians))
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
    root = _parsed(label_file)
    if root.tag != "annotation":
        raise InputError(f"{label_file} is not a VOC file: it starts with <{root.tag}>, not <annotation>.")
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
