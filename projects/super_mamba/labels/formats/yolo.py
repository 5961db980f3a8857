"""YOLO: for each image a text file with a row for each object, in shares of the image's size."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import yaml

from ...errors import InputError
from ...files import absolute
from ...media.opening import IMAGE_SUFFIXES
from ..conversion import Conversion, empty_scene
from ..folder_names import is_image_folder, is_label_folder, split_of_folders
from ..scenes import Box, Scene, box_around, polygon_box
from ..search import ImageSearch, label_names, pair_labels
from ..source import IMAGES_ELSEWHERE, SourceFolder
from ..splits import Splits, find_splits, listed_images
from ..text import decimal, lines_of, numbers, text_lines
from .yolo_settings import YoloSettings, read_settings

FURTHEST_OUTSIDE = 2  # times the image's size; values past it are pixels, not shares
Row = tuple[str, list[float]]  # where it is, and its numbers


def _numbers(line: str) -> list[float]:
    """Split a row at spaces, semicolons or commas. Shares have no thousands, so any other comma is a decimal one."""
    words = re.split(r"[,;]?\s+|;", line.strip(",;"))
    return numbers(word.replace(",", ".") for word in words) if len(words) > 1 else numbers(words[0].split(","))


def _shape_length(rows: list[list[float]], key_point_values: int | None) -> int:
    """Of rows of one length, give how many numbers after the class are a box or a polygon, or 0 if they are neither.

    A box may be followed by key points, a score or a track's id, and an oriented box by a score or an id.
    """
    count = len(rows[0]) - 1
    extra = count - 4
    if extra in (0, 1) or key_point_values is not None:
        return 4 if extra in (0, 1) or extra - (key_point_values or 0) in (0, 1, 2) else 0
    if extra > 0 and extra % 3 == 0:
        visibilities = {flag for row in rows for flag in row[7::3]}
        if visibilities <= {0, 1, 2} and (2 in visibilities or count % 2):
            return 4
    if count in (6, 10) and all(row[-1].is_integer() for row in rows) and any(row[-1] > 1 for row in rows):
        return count - 2  # a score, and then an id
    return 8 if count == 9 else count if count >= 6 and count % 2 == 0 else 0


def _box(row: list[float], length: int, scene: Scene, names: dict[str, str]) -> Box:
    if not length:
        raise ValueError(f"the row has {len(row)} columns, not a class with a box or a polygon")
    label, *shares = row[: 1 + length]
    if (name := names.get(f"{label:g}")) is None:
        raise ValueError(f"the class {label:g} is not among the {len(names)} names")
    if max(map(abs, shares)) > FURTHEST_OUTSIDE:
        raise ValueError("the values are not shares of the image's size")
    pixels = [share * (scene.height if index % 2 else scene.width) for index, share in enumerate(shares)]
    if len(pixels) > 4:
        return polygon_box([round(value, 2) for value in pixels], name)
    left, top, right, bottom = (round(value, 2) for value in box_around(*pixels))
    return Box((left, top, right, bottom), name)


def _add_boxes(conversion: Conversion, labels: dict[Path, Path], settings: YoloSettings) -> None:
    """Read all the rows first, since only together do they show what their further columns are."""
    scenes = {scene.path: scene for scene in conversion.scenes() if scene.path in labels}
    rows: dict[Path, list[Row]] = defaultdict(list)
    by_length = defaultdict(list)
    for image in scenes:
        for where, line in lines_of(labels[image]):
            with conversion.dropping_bad_row(where):
                row = _numbers(line)
                rows[image].append((where, row))
                by_length[len(row)].append(row)
    lengths = {count: _shape_length(alike, settings.key_point_values) for count, alike in by_length.items()}
    for image, scene in scenes.items():
        for where, row in rows[image]:
            with conversion.dropping_bad_row(where):
                conversion.add_box(scene, _box(row, lengths[len(row)], scene, settings.names), where)


def _add_with_labels(source: SourceFolder, folder: Path) -> None:
    """Take in a folder of images, and the folder of labels that mirrors it. They may lie outside the source."""
    source.add_folder(folder)
    for above in [x for x in (folder, *folder.parents) if is_image_folder(x.name)][:1]:
        for labels in above.parent.iterdir():
            if is_label_folder(labels.name) and (labels / folder.relative_to(above)).is_dir():
                source.add_folder(labels / folder.relative_to(above))


def _take_in_places(source: SourceFolder, settings: YoloSettings) -> None:
    folders = set() if "val" in settings.places else {source.root}  # val may be found by the search
    for place in (place for places in settings.places.values() for place in places):
        if place.is_dir():
            folders.add(place)
            continue
        source.use([place])
        listed = [place.parent / line for _, line in lines_of(place)]
        folders |= {absolute(x.parent) if x.is_file() else source.root for x in listed}
    for folder in sorted(folders):
        _add_with_labels(source, folder)


def _stated_splits(source: SourceFolder, settings: YoloSettings, images: list[Path]) -> Splits:
    splits: Splits = defaultdict(list)
    search = ImageSearch(source, images, IMAGE_SUFFIXES)
    for split, places in settings.places.items():
        for place in places:
            if place.is_dir():
                found = search.images_under(place)
            else:
                found, missing = listed_images(place, search, split)
                for name, where in missing.items():
                    raise InputError(f"{where}: there is no image for {name!r}. {IMAGES_ELSEWHERE}")
            if not found and split != "test" and not source.borrowed:
                raise InputError(f"{settings.file} names {place} for {split}, which has no images.")
            splits[split] += found
    return {split: found for split, found in splits.items() if found or not source.borrowed}


def _backgrounds(source: SourceFolder, images: list[Path], labels: dict[Path, Path]) -> set[Path]:
    """Give the images that have no label file, but lie where the labelled ones do."""
    labelled_folders = {image.parent for image in labels}

    def is_among_labelled(image: Path) -> bool:
        folders = source.own_parts(image)[:-1]
        split = split_of_folders(folders)
        is_in_images = any(is_image_folder(name) and name.lower() != "data" for name in folders)
        return image.parent in labelled_folders or is_in_images or bool(split and split.is_plain)

    labelled_tops = {source.own_parts(image)[:-1][:1] for image in labels}
    unlabelled = (
        image for image in images if image not in labels and image not in source.borrowed and is_among_labelled(image)
    )
    return {x for x in unlabelled if (top := source.own_parts(x)[:-1][:1]) in labelled_tops or split_of_folders(top)}


def read_yolo(source: SourceFolder) -> Conversion:
    """As in YOLO's own tools, an image with no label file is background."""
    settings = read_settings(source)
    _take_in_places(source, settings)
    images = source.images()
    stated = _stated_splits(source, settings, images)
    labels = pair_labels(source, source.with_suffix(".txt"), images)
    if not labels:
        advice = f" {IMAGES_ELSEWHERE}" * (not images)
        raise InputError(
            f"No image of {settings.file} has a label file: a .txt of its name, in labels/ or beside it.{advice}"
        )
    usable = labels.keys() | _backgrounds(source, images, labels) | {x for listed in stated.values() for x in listed}

    conversion = Conversion(source, notes=settings.notes)
    conversion.read_splits(find_splits(source, {x: labels.get(x) for x in images if x in usable}, stated), empty_scene)
    _add_boxes(conversion, labels, settings)
    source.skip(source.with_suffix(".txt"), "no image has its name")
    backgrounds = [scene.path for scene in conversion.scenes() if scene.path not in labels]
    conversion.note_some(backgrounds, "Images taken as background, having no label file")
    conversion.settle_classes(list(settings.names.values()))
    return conversion.finish()


def _row(box: Box, scene: Scene, label: int) -> str:
    left, top, right, bottom = box.corners
    pixels = box.polygons[0] if box.polygons else [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
    shares = (value / (scene.height if index % 2 else scene.width) for index, value in enumerate(pixels))
    return " ".join([str(label), *(decimal(share, 8) for share in shares)])


def write_yolo(scenes: Sequence[Scene], classes: Sequence[str]) -> dict[str, bytes]:
    """The whole is a dataset as CVAT and Ultralytics take it, and its folder train/ is one as Label Studio does."""
    labels = {name: label for label, name in enumerate(classes)}
    files = {
        f"train/labels/{name}": text_lines(_row(box, scene, labels[str(box.name)]) for box in scene.boxes)
        for name, scene in zip(label_names(scenes, ".txt"), scenes, strict=True)
    }
    settings = dict(path=".", train="train.txt", names=dict(enumerate(classes)))
    return files | {
        "train/classes.txt": text_lines(classes),
        "train.txt": text_lines(f"train/images/{scene.file_name}" for scene in scenes),
        "data.yaml": yaml.safe_dump(settings, allow_unicode=True, sort_keys=False).encode(),
    }
