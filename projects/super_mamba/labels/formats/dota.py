"""DOTA (Xia et al., 2018) v1.0, v1.5 and v2.0: rows of eight coordinates, a class and a difficult flag."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ...errors import InputError
from ...identity import class_name, folded
from ..conversion import Conversion, empty_scene
from ..folder_names import split_of_folders
from ..scenes import Box, Scene, outline_of, polygon_box
from ..search import label_names, pair_labels
from ..source import SourceFolder
from ..splits import find_splits
from ..text import decimal, lines_of, numbers, text_lines

_V1 = [
    "plane", "baseball-diamond", "bridge", "ground-track-field", "small-vehicle", "large-vehicle", "ship",
    "tennis-court", "basketball-court", "storage-tank", "soccer-ball-field", "roundabout", "harbor", "swimming-pool",
    "helicopter",
]  # fmt: skip
CLASSES = {"1.0": _V1, "1.5": [*_V1, "container-crane"], "2.0": [*_V1, "container-crane", "airport", "helipad"]}
_NUMBER = re.compile(r"-?\d{1,9}(\.\d*)?")
_HORIZONTAL_COPY = re.compile(r"hbb|task2", re.IGNORECASE)


def _as_word(name: str) -> str:
    """Give a class's name as DOTA's tools can read it."""
    return re.sub(r"[\s,;]+", "-", name)


def _box(line: str, spellings: Mapping[str, str]) -> Box:
    words = line.split()
    if "," in line or ";" in line:
        words = [word.rstrip(",;") for word in words] if len(words) >= 9 else re.split(r"\s*[,;]\s*", line)
    name = words[8:]  # Roboflow leaves the spaces in a class's name
    flag = float(name.pop()) if len(name) > 1 and _NUMBER.fullmatch(name[-1]) else 0
    if not name or (len(name) > 1 and (_NUMBER.fullmatch(name[0]) or _NUMBER.fullmatch(name[-1]))):
        raise ValueError(f"the row has {len(words)} columns, not eight coordinates, a class and perhaps a flag")
    written = class_name(" ".join(name))
    return polygon_box(numbers(words[:8]), spellings.get(written, written), int(flag))


def add_dota_boxes(conversion: Conversion, scene: Scene, label_file: Path) -> Scene:
    spellings = {_as_word(name): name for name in conversion.classes}
    for where, line in lines_of(label_file):
        if line.lower().startswith("gsd:"):
            with suppress(ValueError):  # it is often "null"
                scene.gsd = max(numbers([line[4:]])[0], 0) or None
        elif not line.lower().startswith(("imagesource:", "acquisition")):
            with conversion.dropping_bad_row(where):
                conversion.add_box(scene, _box(line, spellings), where)
    return scene


def _choose_labels(source: SourceFolder, version: str | None) -> str | None:
    """Skip other versions' labels, and the download's copy with horizontal boxes. Give the folders' version."""
    by_version = {each: files for each in CLASSES if (files := source.files_in(f"labeltxt-v{each}"))}
    if len(by_version) > 1 and not version:
        raise InputError(f"{source.path} has the labels of versions {' and '.join(by_version)}. Choose with --version.")
    version = version or next(iter(by_version), None)
    chosen = set(by_version.pop(str(version), ()))
    for other, files in by_version.items():
        source.skip(files, f"a label file of version {other}")
    if chosen:
        source.skip(set(source.files_in("labeltxt")) - chosen, f"not a label file of version {version}")
    files = source.with_suffix(".txt")
    copies = [file for file in files if any(map(_HORIZONTAL_COPY.search, source.own_parts(file)[:-1]))]
    if len(copies) < len(files):
        source.skip(copies, "a copy with horizontal boxes")
    return version


def read_dota(source: SourceFolder, version: str | None = None) -> Conversion:
    """Without `version`, it is that of the label folder's name, or else the oldest that has the labels' classes."""
    version = _choose_labels(source, version)
    conversion = Conversion(source)
    if (name_list := source.root / "classes.txt") in source.files:
        conversion.classes = [class_name(line) for _, line in lines_of(name_list)]
        source.use([name_list])
    images = source.images()
    labels: dict[Path, Path | None] = {**pair_labels(source, source.with_suffix(".txt"), images)}
    images = [image for image in images if image in labels or image not in source.borrowed]
    by_folder = {image: name.split for image in images if (name := split_of_folders(source.own_parts(image)[:-1]))}
    labelled_splits = {by_folder.get(image) for image in labels}
    for image, split in by_folder.items():
        if split == "test" and split not in labelled_splits:  # DOTA's test labels are not public
            labels[image] = None
        elif split not in labelled_splits:
            raise InputError(f"{image.parent} has no label files" + f" of version {version}" * bool(version) + ".")

    def read_scene(image: Path) -> Scene:
        label_file = labels[image]
        return add_dota_boxes(conversion, empty_scene(image), label_file) if label_file else empty_scene(image)

    conversion.read_splits(find_splits(source, labels) if labels else {}, read_scene)
    source.skip(source.with_suffix(".txt"), "no image has its name")
    names = {folded(str(box.name)) for box in conversion.boxes()} | set(map(folded, conversion.classes))
    version = version or next((each for each, classes in CLASSES.items() if names <= set(classes)), None)
    conversion.settle_classes(CLASSES[version] if version else conversion.classes)
    if version:
        conversion.info["dota_version"] = version
        conversion.note_some(conversion.classes[len(CLASSES[version]) :], f"Classes that DOTA-v{version} does not have")
    conversion.notes.append(f"The classes are DOTA-v{version}'s." if version else "The classes are not DOTA's own.")
    return conversion.finish()


def _row(box: Box) -> str:
    return " ".join(
        [*map(decimal, box.polygons[0] if box.polygons else outline_of(box.corners)), _as_word(str(box.name)), "0"]
    )


def write_dota(scenes: Sequence[Scene], classes: Sequence[str]) -> dict[str, bytes]:
    """Spaces in a class's name become hyphens. classes.txt keeps the names as they were."""
    if len(set(map(_as_word, classes))) < len(classes):
        raise InputError(f"DOTA's format has no spaces in names, and cannot tell {', '.join(classes)} apart.")
    named = zip(label_names(scenes, ".txt"), scenes, strict=True)
    files = {f"labelTxt/{name}": text_lines(map(_row, scene.boxes)) for name, scene in named}
    return files | {"classes.txt": text_lines(classes)}
