"""DOTA (Xia et al., 2018) v1.0, v1.5 and v2.0: rows of eight coordinates, a class and a difficult flag."""

from pathlib import Path

from ...console import tracked
from ...errors import InputError
from ..labels import Box, Scene, class_name, polygon_box
from .conversion import Conversion
from .sources import child, empty_scene, files_in, images_in, lines_of, numbers

_V1 = [
    "plane", "baseball-diamond", "bridge", "ground-track-field", "small-vehicle", "large-vehicle", "ship",
    "tennis-court", "basketball-court", "storage-tank", "soccer-ball-field", "roundabout", "harbor", "swimming-pool",
    "helicopter",
]  # fmt: skip
CLASSES = {"1.0": _V1, "1.5": [*_V1, "container-crane"], "2.0": [*_V1, "container-crane", "airport", "helipad"]}


def _box(words: list[str]) -> Box:
    if len(words) not in (9, 10):
        raise ValueError(f"the row has {len(words)} columns, not eight coordinates, a class and perhaps a flag")
    return polygon_box(numbers(words[:8]), class_name(words[8]), int(numbers(words[9:])[0]) if words[9:] else 0)


def add_dota_boxes(conversion: Conversion, scene: Scene, label_file: Path) -> Scene:
    for where, line in lines_of(label_file):
        if not line.lower().startswith(("imagesource:", "gsd:", "acquisition")):
            try:
                conversion.add_box(scene, _box(line.split()), where)
            except ValueError as error:
                conversion.dropped.append(f"{where}: {error}")
    return scene


def _label_files(folder: Path, version: str | None) -> dict[str, Path] | None:
    """The download nests the oriented labels one folder down, beside a copy with horizontal boxes."""
    found = child(folder, f"labeltxt-v{version}", "labeltxt")
    if found is None:
        return None
    for place in [found, *sorted(x for x in found.iterdir() if x.is_dir() and "hbb" not in x.name.lower())]:
        if files := files_in(place, ".txt"):
            return files
    return None


def read_dota(source: Path, version: str | None = None) -> Conversion:
    """Without `version`, it is that of the label folder's name, or else the oldest that has the labels' classes."""
    folders = {split: folder for split in ("train", "val", "test") if (folder := child(source, split))} or {
        "train": source
    }
    named = [each for each in CLASSES if any(child(folder, f"labeltxt-v{each}") for folder in folders.values())]
    if len(named) > 1 and not version:
        raise InputError(f"{source} has the labels of versions {' and '.join(named)}. Choose one with --version.")
    version, conversion = version or next(iter(named), None), Conversion()
    for split, folder in folders.items():
        images, labels = images_in(child(folder, "images"), nested=True), _label_files(folder, version)
        if labels is None:
            if images and split != "test":
                raise InputError(
                    f"{folder} has no label files in labelTxt/" + f" or labelTxt-v{version}/" * bool(version) + "."
                )
            conversion.splits[split] = [empty_scene(image) for image in images.values()]
            continue
        conversion.note_some(
            [images[x] for x in images.keys() - labels.keys()], "Images left out, having no label file"
        )
        conversion.note_some(
            [labels[x] for x in labels.keys() - images.keys()], "Label files left out, having no image"
        )
        conversion.splits[split] = [
            add_dota_boxes(conversion, empty_scene(images[stem]), labels[stem])
            for stem in tracked(sorted(images.keys() & labels.keys()), f"Reading {split}")
        ]
    names = {str(box.name).casefold() for box in conversion.boxes()}
    version = version or next((each for each, classes in CLASSES.items() if names <= set(classes)), None)
    conversion.settle_classes(CLASSES[version] if version else None)
    if version:
        conversion.info["dota_version"] = version
        conversion.note_some(conversion.classes[len(CLASSES[version]) :], f"Classes that DOTA-v{version} does not have")
    conversion.notes.append(f"The classes are DOTA-v{version}'s." if version else "The classes are not DOTA's own.")
    return conversion.finish(source)
