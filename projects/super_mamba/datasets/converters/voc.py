"""Pascal VOC: one XML file an image, and optional lists of each split's images in ImageSets/Main."""

import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import parse

from ...console import tracked
from ...errors import InputError
from ..images import SUFFIXES, is_image, read_header
from ..labels import Box, Scene
from .conversion import Conversion


def _child(folder: Path | None, *names: str) -> Path | None:
    """The first of `names` in `folder`, in any letter case."""
    entries = {entry.name.lower(): entry for entry in folder.iterdir()} if folder and folder.is_dir() else {}
    return next((entries[name] for name in names if name in entries), None)


def _by_stem(paths: Iterable[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in sorted(paths):
        if found.setdefault(path.stem.casefold(), path) != path:
            raise InputError(f"{found[path.stem.casefold()]} and {path} have one name, so their labels are ambiguous.")
    return found


def _listed_stems(list_file: Path, images: dict[str, Path], labels: dict[str, Path]) -> list[str]:
    try:
        lines = list_file.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError as error:
        raise InputError(f"{list_file} is not UTF-8 text. Save it as UTF-8.") from error
    stems = []
    for number, line in enumerate(map(str.strip, lines), 1):
        if line:
            entry = PureWindowsPath(line.casefold())  # takes either kind of slash
            stems.append(entry.stem if entry.suffix in SUFFIXES | {".xml"} else entry.name)
            for kind, files in (("image", images), ("XML file", labels)):
                if stems[-1] not in files:
                    raise InputError(f"{list_file}, line {number}: there is no {kind} for {line!r}.")
    return list(dict.fromkeys(stems))


def _split_stems(source: Path, images: dict[str, Path], labels: dict[str, Path]) -> dict[str, list[str]]:
    folder = _child(_child(source, "imagesets"), "main") or _child(source, "imagesets")
    lists = {
        "train": _child(folder, "train.txt", "trainval.txt"),
        "val": _child(folder, "val.txt", "valid.txt", "validation.txt"),
        "test": _child(folder, "test.txt"),
    }
    splits = {split: _listed_stems(file, images, labels) for split, file in lists.items() if file}
    if not lists["train"] or lists["train"].stem.lower() == "trainval":
        held_out = {*splits.get("val", ()), *splits.get("test", ())}
        splits["train"] = [stem for stem in splits.get("train", labels) if stem not in held_out]
    for split in splits.keys() - {"train"}:
        if shared := set(splits[split]) & set(splits["train"]):
            raise InputError(
                f"{lists[split]} shares {len(shared)} images with {lists['train']}, such as {images[min(shared)].name}. "
                "Scores on images that were trained on would mislead."
            )
    return {split: splits[split] for split in lists if splits.get(split)}


def _number(element: Element, path: str) -> float:
    text = element.findtext(path, "").strip()
    try:
        if math.isfinite(value := float(text)):
            return int(value) if value.is_integer() else value
    except ValueError:
        pass
    raise ValueError(f"<{path.split('/')[-1]}> is {text!r}, not a number")


def _read_scene(label_file: Path, image: Path, conversion: Conversion) -> Scene:
    try:
        root = parse(label_file).getroot()
    except (ParseError, ValueError, LookupError) as error:  # the last two: entities, and encodings that expat lacks
        raise InputError(f"{label_file} cannot be read as XML: {error}.") from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise InputError(f"{label_file} is not a VOC file: it starts with <{root.tag}>, not <annotation>.")
    scene = Scene(image, *read_header(image)[:2])
    try:
        size = _number(root, "size/width"), _number(root, "size/height")
    except ValueError:
        size = (0, 0)  # labelling tools often leave the size empty or zero
    if all(size) and size != (scene.width, scene.height):
        raise InputError(
            f"{label_file} labels a {size[0]}x{size[1]} image, but {image} is {scene.width}x{scene.height}."
        )
    for number, item in enumerate(root.iter("object"), 1):
        where, name = f"{label_file}, object {number}", item.findtext("name", "").strip()
        try:
            if not name:
                raise ValueError("it has no <name>")
            x1, y1, x2, y2 = (_number(item, f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax"))
        except ValueError as error:
            raise InputError(f"{where}: {error}.") from error
        difficult = item.findtext("difficult", "").strip().lower() in ("1", "true")
        corners = min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)  # a box may be drawn from any corner
        conversion.add_box(scene, Box(corners, name, difficult=difficult), where)
    return scene


def _settle_classes(conversion: Conversion, classes: list[str] | None, ignored_name: str | None) -> None:
    """Names that differ only in letter case are one class, spelled as in `classes` or else as most boxes have it."""
    counts = Counter(str(box.name) for box in conversion.boxes())
    spellings = {name.casefold(): name for name in reversed(classes or [name for name, _ in counts.most_common()])}
    conversion.classes = classes or sorted(spellings.values(), key=str.casefold)
    for scene in (scene for scenes in conversion.splits.values() for scene in scenes):
        for box in scene.boxes:
            key = str(box.name).casefold()
            if ignored_name and key == ignored_name.casefold():
                box.name, box.ignored = None, True
            elif key in spellings:
                box.name = spellings[key]
            else:
                raise InputError(
                    f"The labels of {scene.path} have the class {box.name!r}, which is not one of "
                    f"{', '.join(conversion.classes)}. The format voc takes any classes."
                )
    for name, count in counts.items():
        if spellings.get(name.casefold(), name) != name:
            conversion.notes.append(f"{count} boxes named {name!r} are counted as {spellings[name.casefold()]!r}.")


def read_voc(source: Path, classes: list[str] | None = None, ignored_name: str | None = None) -> Conversion:
    """Boxes named `ignored_name` become regions that count as neither object nor background."""
    if not source.is_dir():
        raise InputError(f"{source} is not a folder.")
    label_folder = _child(source, "annotations", "annotation") or source
    image_folder = _child(source, "jpegimages", "images") or source
    labels = _by_stem(path for path in label_folder.glob("*.[xX][mM][lL]") if not path.name.startswith("."))
    images = _by_stem(filter(is_image, image_folder.iterdir()))
    if not labels:
        raise InputError(
            f"{label_folder} has no XML files. A VOC dataset keeps them in Annotations/, beside JPEGImages/."
        )
    conversion = Conversion()
    for split, stems in _split_stems(source, images, labels).items():
        if missing := next((stem for stem in stems if stem not in images), None):
            raise InputError(f"{labels[missing]} has no image of the same name in {image_folder}.")
        conversion.splits[split] = [
            _read_scene(labels[stem], images[stem], conversion) for stem in tracked(stems, f"Reading {split}")
        ]
    if unused := set(images.values()) - {scene.path for scenes in conversion.splits.values() for scene in scenes}:
        conversion.notes.append(f"{len(unused)} images are unlabelled or in no split, such as {min(unused)}.")
    if "val" not in conversion.splits and len(conversion.splits.get("train", ())) > 1:
        conversion.hold_out_val()
    _settle_classes(conversion, classes, ignored_name)
    if not conversion.boxes():
        raise InputError(f"{label_folder} has no usable boxes.")
    return conversion
