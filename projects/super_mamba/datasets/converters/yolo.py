"""YOLO: a data.yaml, and for each image a text file of classes with boxes or polygons, as shares of its size."""

from pathlib import Path
from typing import Any

import yaml

from ...console import tracked
from ...errors import InputError
from ..images import is_image
from ..labels import Box, Scene, class_name, polygon_box
from .conversion import Conversion
from .sources import child, empty_scene, files_in, lines_of, numbers, read_text

FURTHEST_OUTSIDE = 2  # times the image's size; values past it are pixels, not shares


def _settings(source: Path) -> tuple[Path, dict]:
    candidates = (
        [source] if source.is_file() else [*files_in(source, ".yaml").values(), *files_in(source, ".yml").values()]
    )
    file = child(source, "data.yaml", "data.yml") or (candidates[0] if len(candidates) == 1 else None)
    if file is None:
        if names := child(source, "classes.txt") or child(child(source, "labels"), "classes.txt"):
            return names, dict(
                train=str((child(source, "images") or source).resolve()), names=[x for _, x in lines_of(names)]
            )
        raise InputError(f"{source} has no data.yaml, nor a classes.txt, to name the classes.")
    try:
        settings = yaml.load(read_text(file), yaml.BaseLoader)  # all text, so that a class "no" is not False
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{file} cannot be read as YAML: {' '.join(str(error).split())}") from error
    if not isinstance(settings, dict) or not isinstance(settings.get("names"), list | dict):
        raise InputError(f"{file} has no `names`, the list of classes.")
    if not any(settings.get(split) for split in ("train", "val", "valid", "test")):
        raise InputError(f"{file} has no `train`, the folder or list of training images.")
    for key in ("names", "path", "train", "val", "valid", "test"):  # nested aliases could spell out gigabytes
        value = settings.get(key, "")
        if not all(isinstance(x, str) for x in (value.values() if isinstance(value, dict) else value)):
            raise InputError(f"{file} has lists inside `{key}`.")
    return file, settings


def _located(entry: str, *folders: Path) -> Path | None:
    """Exports often keep a path from another machine, or Roboflow's needless "../", so its tails are tried too."""
    parts = Path(entry.replace("\\", "/")).parts
    tails = [Path(*parts[start:]) for start in range(max(len(parts), 1))]
    return next((folder / tail for tail in tails for folder in folders if (folder / tail).exists()), None)


def _images(entries: Any, file: Path, root: Path) -> list[Path]:
    images = []
    for entry in map(str, entries if isinstance(entries, list) else [entries]):
        place = _located(entry, root, file.parent)
        if place is None:
            raise InputError(f"{file} names {entry}, which does not exist.")
        if place.is_dir():
            images += sorted(filter(is_image, place.rglob("*")))
            continue
        for where, line in lines_of(place):
            if not (image := _located(line, place.parent, root)):
                raise InputError(f"{where}: {line} does not exist.")
            images.append(image)
    return list(dict.fromkeys(images))


def _label_folder(image_folder: Path) -> Path:
    for folder in [image_folder, *image_folder.parents]:
        if folder.name.lower() == "images" and (labels := child(folder.parent, "labels")):
            return labels / image_folder.relative_to(folder)
    return child(image_folder, "labels") or image_folder


def _box(words: list[str], scene: Scene, names: dict[str, str]) -> Box:
    label, *shares = numbers(words)
    if len(shares) != 4 and (len(shares) < 6 or len(shares) % 2):
        raise ValueError(f"the row has {len(words)} columns, not a class with a box or a polygon")
    if (name := names.get(f"{label:g}")) is None:
        raise ValueError(f"the class {label:g} is not among the {len(names)} names")
    if max(map(abs, shares)) > FURTHEST_OUTSIDE:
        raise ValueError("the values are not shares of the image's size")
    pixels = [share * (scene.height if index % 2 else scene.width) for index, share in enumerate(shares)]
    if len(pixels) > 4:
        return polygon_box([round(value, 2) for value in pixels], name)
    x, y, width, height = pixels
    left, top, right, bottom = (round(v, 2) for v in (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    return Box((left, top, right, bottom), name)


def read_yolo(source: Path) -> Conversion:
    """As in YOLO's own tools, an image with no label file is background."""
    file, settings = _settings(source)
    listed = settings["names"]
    try:
        names = {
            str(key): class_name(x) for key, x in (listed.items() if isinstance(listed, dict) else enumerate(listed))
        }
    except ValueError as error:
        raise InputError(f"{file}: {error}.") from error
    root = _located(str(settings.get("path", "")), file.parent) or file.parent
    conversion, unlabelled = Conversion(), []
    labels: dict[Path, dict[str, Path]] = {}
    for split in ("train", "val", "test"):
        entries = settings.get(split) or (settings.get("valid") if split == "val" else None)
        if not entries or entries in ("null", "~", "None"):
            continue
        if split == "test" and isinstance(entries, str) and not _located(entries, root, file.parent):
            conversion.notes.append(f"The test split is left out: {entries} does not exist.")
            continue
        conversion.splits[split] = []
        for image in tracked(_images(entries, file, root), f"Reading {split}"):
            conversion.splits[split].append(scene := empty_scene(image))
            if image.parent not in labels:
                folder = _label_folder(image.parent)
                labels[image.parent] = files_in(folder, ".txt") if folder.is_dir() else {}
            if not (label_file := labels[image.parent].get(image.stem.casefold())):
                unlabelled.append(image)
                continue
            for where, line in lines_of(label_file):
                try:
                    conversion.add_box(scene, _box(line.split(), scene, names), where)
                except ValueError as error:
                    conversion.dropped.append(f"{where}: {error}")
    if unlabelled and len(unlabelled) == len(conversion.scenes()):
        raise InputError(
            f"No image of {file} has a label file. "
            f"{unlabelled[0].name}'s would be in {_label_folder(unlabelled[0].parent)}."
        )
    conversion.note_some(unlabelled, "Images taken as background, having no label file")
    conversion.settle_classes(list(dict.fromkeys(names.values())))
    return conversion.finish(source)
