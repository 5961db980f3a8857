"""Pascal VOC: one XML file an image, and optional lists of each split's images in ImageSets/Main."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError, TreeBuilder

from defusedxml.ElementTree import XMLParser

from ...console import tracked
from ...errors import InputError
from ..labels import Box, Scene, class_name, read_label_file
from .conversion import Conversion
from .sources import child, empty_scene, files_in, images_in, listed_stems, numbers, require_size


def _parsed(path: Path) -> Element:
    """Tags are in lower case, and each element has the attribute `line`."""

    def element(tag: str, _: Any) -> Element:
        return Element(tag.rpartition("}")[2].lower(), line=str(parser.parser.CurrentLineNumber))

    content, parser = read_label_file(path).lstrip(), XMLParser(target=TreeBuilder(element_factory=element))
    try:
        parser.feed(content)
        return parser.close()
    except (ParseError, ValueError, LookupError) as error:  # the last two: entities, and encodings that expat lacks
        raise InputError(f"{path} cannot be read as XML: {error}.") from error


def _box(item: Element) -> Box:
    name = class_name(item.findtext("name"))
    x1, y1, x2, y2 = numbers(item.findtext(f"bndbox/{side}", "") for side in ("xmin", "ymin", "xmax", "ymax"))
    difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
    # A box may be drawn from any corner.
    return Box((min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)), name, difficult=int(difficult))


def add_voc_boxes(conversion: Conversion, scene: Scene, label_file: Path) -> Scene:
    root = _parsed(label_file)
    if root.tag != "annotation":
        raise InputError(f"{label_file} is not a VOC file: it starts with <{root.tag}>, not <annotation>.")
    try:
        width, height = numbers(root.findtext(f"size/{side}", "") for side in ("width", "height"))
    except ValueError:
        width = height = 0  # labelling tools often leave the size empty or zero
    require_size(scene, width, height, label_file)
    for item in root.iter("object"):
        where = f"{label_file}, line {item.get('line')}"
        try:
            conversion.add_box(scene, _box(item), where)
        except ValueError as error:
            conversion.dropped.append(f"{where}: {error}")
    return scene


def _split_stems(source: Path, labels: dict[str, Path]) -> dict[str, dict[str, str]]:
    """Each split's stems, and where each is named."""
    folder = child(child(source, "imagesets"), "main") or child(source, "imagesets")
    train = child(folder, "train.txt")
    lists = {"val": child(folder, "val.txt", "valid.txt", "validation.txt"), "test": child(folder, "test.txt")}
    splits = {split: listed_stems(file) for split, file in lists.items() if file}
    if train:
        if not (stems := listed_stems(train)):
            raise InputError(f"{train} lists no images.")
        return {"train": stems, **splits}
    trainval = child(folder, "trainval.txt")
    rest = listed_stems(trainval) if trainval else {stem: str(path) for stem, path in labels.items()}
    return {"train": {stem: rest[stem] for stem in rest if all(stem not in x for x in splits.values())}, **splits}


def read_voc_scenes(source: Path) -> Conversion:
    label_folder, image_folder = child(source, "annotations", "annotation"), child(source, "jpegimages", "images")
    labels, images = files_in(label_folder or source, ".xml"), images_in(image_folder or source)
    if not labels:
        raise InputError(f"{source} has no XML files. A VOC dataset keeps them in Annotations/, beside JPEGImages/.")
    conversion = Conversion()
    for split, stems in _split_stems(source, labels).items():
        for stem, where in stems.items():
            if stem not in images or stem not in labels:
                raise InputError(f"{where}: there is no {'XML file' if stem in images else 'image'} for {stem!r}.")
        conversion.splits[split] = [
            add_voc_boxes(conversion, empty_scene(images[stem]), labels[stem])
            for stem in tracked(list(stems), f"Reading {split}")
        ]
    unused = set(images.values()) - {scene.path for scene in conversion.scenes()}
    conversion.note_some(list(unused), "Images left out, being unlabelled or in no split")
    return conversion


def read_voc(source: Path) -> Conversion:
    conversion = read_voc_scenes(source)
    conversion.settle_classes()
    return conversion.finish(source)
