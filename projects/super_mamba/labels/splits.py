"""Finding the splits that a dataset's maker chose: in its settings, in lists of images, or as folders."""

import re
from collections import defaultdict
from collections.abc import Mapping
from itertools import filterfalse
from pathlib import Path

from ..errors import InputError
from ..identity import is_absolute
from ..media.opening import IMAGE_SUFFIXES
from .folder_names import SplitName, is_label_folder, split_name, split_of_folders
from .search import ImageSearch
from .source import SourceFolder
from .text import lines_of

Splits = dict[str, list[Path]]  # each split's images
LIST_SUFFIXES = ".txt", ".list", ".lst"
# An image's path may be followed by its label file, or by numbers.
_FURTHER_COLUMNS = re.compile(r"[\s,;]+(\S+\.(xml|txt|json)|(-?[\d.]+[\s,;]*)+)$", re.IGNORECASE)


def _listed_name(line: str) -> str:
    """Give the image's name in a line of a list, which may name its label file instead."""
    name = line.strip("\"',;")
    if name.lower().endswith((".xml", ".txt")) and not is_absolute(name):
        parts = name.replace("\\", "/")[:-4].split("/")
        return "/".join(part for part in parts if not is_label_folder(part))
    return name


def listed_images(file: Path, search: ImageSearch, split: str | None) -> tuple[list[Path], dict[str, str]]:
    """Give the images that a list names, and where in it each name stands that fits none."""
    lines = {line: where for where, line in lines_of(file) if line.strip("\"',;") and not line.startswith("#")}
    readings = [
        {_listed_name(line): where for line, where in lines.items()},
        {_listed_name(_FURTHER_COLUMNS.sub("", line[:1000])): where for line, where in lines.items()},
    ]
    for names in readings:
        if found := search.find(names.keys(), file, split):
            break
    images = list(dict.fromkeys(found[name] for name in names if name in found))
    return images, {name: where for name, where in names.items() if name not in found}


def _list_files(source: SourceFolder) -> dict[Path, str]:
    """Give the split of each file that may be a list. VOC's `car_train.txt` beside `train.txt` is none."""
    names = {file: name for file in source.with_suffix(*LIST_SUFFIXES) if (name := split_name(file.stem))}
    with_plain_lists = {file.parent for file, name in names.items() if name.is_plain}
    files = [file for file, name in names.items() if name.is_plain or file.parent not in with_plain_lists]
    with_main = {file.parent.parent for file in files if file.parent.name.lower() == "main"}
    return {x: names[x].split for x in files if x.parent.parent not in with_main or x.parent.name.lower() == "main"}


def _splits_in_lists(source: SourceFolder, images: list[Path]) -> Splits:
    files = _list_files(source)
    if not files:
        return {}
    labelled = ImageSearch(source, images, IMAGE_SUFFIXES)
    without_labels = ImageSearch(source, sorted(set(source.images()) - set(images)), IMAGE_SUFFIXES)
    splits: Splits = defaultdict(list)
    first_lists: dict[Path, tuple[Path, str]] = {}
    for file, split in files.items():
        found, missing = listed_images(file, labelled, split)
        is_needed = split != "test" and split_name(file.stem) == SplitName(split, True)
        if not found and not is_needed:
            source.skip([file], "it lists no labelled image")
            continue
        # An image that is here, but has no labels, is reported as such.
        unlabelled = without_labels.find(missing.keys(), file, split)
        for name in [name for name in missing if name not in unlabelled][:1]:
            raise InputError(f"{missing[name]}: there is no image for {name!r}.")
        if not found:
            raise InputError(f"{file} lists no images that have labels.")
        for image in found if split != "trainval" else ():
            first, first_split = first_lists.setdefault(image, (file, split))
            if first.parent != file.parent and first_split != split:
                raise InputError(f"{first} and {file} give {image.name} different splits. Keep one set of lists.")
        splits[split] += found
        source.use([file])
    return dict(splits)


def _splits_of_folders(source: SourceFolder, labels: Mapping[Path, Path | None]) -> dict[Path, str]:
    """Give the split that the folders of each image, or else those of its label file, name."""
    names = {}
    for image, label_file in labels.items():
        files = [image, label_file] if label_file else [image]
        found = (split_of_folders(source.own_parts(file)[:-1]) for file in files)
        if name := next(filter(None, found), None):
            names[image] = name
    # One folder such as `train_station`, or a `test_flight` that holds everything, is no split.
    kinds = set(names.values())
    is_everything = len(names) == len(labels)
    if len(kinds) == 1 and not any(x.is_plain for x in kinds) and (is_everything or kinds.pop().split == "train"):
        return {}
    return {image: name.split for image, name in names.items()}


def _without_trainval(splits: Splits) -> Splits:
    """Of the images that train and val share out, those that one of them lacks belong to the other."""
    both = splits.pop("trainval", [])
    taken = {image for images in splits.values() for image in images}
    if (rest := [image for image in both if image not in taken]) and not {"train", "val"} <= splits.keys():
        splits["val" if "train" in splits else "train"] = rest
    return splits


def find_splits(source: SourceFolder, labels: Mapping[Path, Path | None], stated: Splits | None = None) -> Splits:
    """Give each split's images. `labels` has each usable image's label file, if any.

    Splits that a format's own settings have `stated` count first, then lists, and then the names of folders. Where
    none of them says what train is, it is the rest.
    """
    splits = dict(stated or {})
    if splits.get("train") and set(splits["train"]) <= set(splits.get("val", ())):
        del splits["val"]  # YOLO's tools need a val, so users with none give train again
    if "val" not in splits:
        splits = _splits_in_lists(source, list(labels)) | splits
    splits = _without_trainval(splits)

    named = set(splits)
    placed = {image for images in splits.values() for image in images}
    movable = set(splits.get("train", ())) if "val" not in named else set()
    for image, split in _splits_of_folders(source, labels).items():
        if split not in named and (image not in placed or (split == "val" and image in movable)):
            splits.setdefault(split, []).append(image)
    splits = _without_trainval(splits)

    placed = {image for images in splits.values() for image in images}
    rest = [image for image in labels if image not in placed]
    if "train" in splits:
        source.skip(rest, "in none of the dataset's splits")
    elif rest:
        splits["train"] = rest
    if "val" not in splits:
        for image in filterfalse(source.borrowed.__contains__, source.images()):
            if split_of_folders(source.own_parts(image)[:-1]) == SplitName("val", True) and image not in placed:
                raise InputError(f"{image.parent} looks like the val split, but none of its images has labels.")
    return splits
