"""COCO JSON, as <split>.json files, or laid out as COCO's own download or Roboflow's export."""

import re
from pathlib import Path

from ...console import tracked
from ...errors import InputError
from ..labels import Scene, read_split
from .conversion import Conversion
from .sources import child, empty_scene, files_in, require_size


def add_coco_boxes(conversion: Conversion, scene: Scene, listed: Scene, label_file: Path) -> Scene:
    """`scene` is the image as found on disk, and `listed` as the file has it."""
    require_size(scene, listed.width, listed.height, label_file)
    for number, box in enumerate(listed.boxes, 1):
        conversion.add_box(scene, box, f"{label_file}, box {number} of {scene.path.name}")
    return scene


def label_files(source: Path) -> dict[str, Path]:
    """A file's split is named in its name or its folder's. A file on its own is train, whatever its name."""
    if source.is_file():
        return {"train": source}
    files = list(files_in(source, ".json").values()) or list(files_in(child(source, "annotations"), ".json").values())
    files = files or sorted(source.glob("*/*.json"))
    files = [file for file in files if not file.name.startswith(("captions_", "person_keypoints_"))]
    found: dict[str, Path] = {}
    for file in files:
        match = re.search(r"(?<![a-z])(train|val|test)", f"{file.stem} {file.relative_to(source).parent}".lower())
        if match and found.setdefault(match[1], file) != file:
            raise InputError(f"{found[match[1]]} and {file} both look like the {match[1]} split. Keep one in {source}.")
    if not found and len(files) != 1:
        raise InputError(f"{source} has no train.json, val.json or test.json.")
    return found or {"train": files[0]}


def read_coco(source: Path) -> Conversion:
    conversion, classes = Conversion(), []
    root = source if source.is_dir() else source.parent
    for split, file in label_files(source).items():
        listed = read_split(file, conversion.dropped.append)
        classes += [name for name in listed.category_ids if name not in classes]
        subfolders = [file.stem.removeprefix("instances_"), split, ""]
        folders = [file.parent, *(root / images / name for name in subfolders for images in ("", "images"))]
        conversion.splits[split] = []
        for scene in tracked(listed.scenes, f"Reading {split}"):
            name = scene.path.relative_to(file.parent) if scene.path.is_relative_to(file.parent) else scene.path
            path = next((folder / x for x in (name, name.name) for folder in folders if (folder / x).is_file()), None)
            if path is None:
                raise InputError(f"{file} lists {name}, which is neither beside it nor in an images or {split} folder.")
            found = add_coco_boxes(conversion, empty_scene(path), scene, file)
            found.partner = scene.partner
            conversion.splits[split].append(found)
        conversion.info |= {key: listed.info[key] for key in ("modality", "dota_version") if key in listed.info}
    conversion.settle_classes(classes)
    return conversion.finish(source)
