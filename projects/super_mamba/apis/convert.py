"""Converting a dataset, and the account of what came out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from inspect import signature
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..labels.coco_file import listed_scenes, split_json
from ..labels.conversion import Conversion
from ..labels.formats import READERS
from ..labels.merging import add_held_out, merge, rename_classes
from ..labels.patches import cut_maps, cut_patches
from ..labels.scenes import SPLITS
from ..labels.source import SourceFolder, unused_files
from ..outputs import OutputFolder

SIZE_EDGES = (0, 8, 16, 32, 96, np.inf)
_SINGLE_FILES = "yolo", "coco", "csv", "cvat", "geo"  # the formats whose source may be one file


def _settle_leftover_splits(conversion: Conversion, out: OutputFolder) -> None:
    """Name each label file in `out` that this conversion has no split for. Set it aside if it shares any image."""
    for path in [out.path / f"{name}.json" for name in SPLITS if name not in conversion.splits]:
        if not path.is_file():
            continue
        images = {scene.path.resolve() for scene in conversion.scenes()}
        if out.wrote(path) and any(scene.path.resolve() in images for scene in listed_scenes(path)):
            conversion.notes.append(f"{path} has images of the new splits, and is now {out.set_aside(path).name}.")
        else:
            conversion.notes.append(f"{path} is not from this conversion.")


def _write(conversion: Conversion, out: OutputFolder) -> None:
    for split, scenes in conversion.splits.items():
        out.write_bytes(f"{split}.json", split_json(out.path, scenes, conversion.classes, conversion.info))
    out.write_list("dropped.txt", conversion.dropped)
    out.write_list("skipped.txt", conversion.skipped.lines())
    _settle_leftover_splits(conversion, out)


def _check_sources(sources: Sequence[tuple[str, Path]], folders: Sequence[Path]) -> None:
    for format_name, source in sources:
        if format_name not in READERS:
            raise InputError(f"{format_name} is not a known format. Choose from {', '.join(READERS)}.")
        if source.suffix.lower() == ".zip" and source.is_file():
            raise InputError(f"{source} is an archive. Unpack it, and give its folder.")
        if not (source.is_dir() or (source.is_file() and format_name in _SINGLE_FILES)):
            raise InputError(f"{source} is not a folder.")
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder.")


def _check_options(
    formats: Sequence[str], options: Mapping[str, Any], modality: str | None, infrared: Path | None, patches: Mapping
) -> None:
    accepted = {name for format_name in formats for name in signature(READERS[format_name]).parameters}
    if modality == "rgb+ir" and not infrared and "modality" not in accepted:
        raise InputError("Name the folder of the infrared partners with --infrared.")
    misplaced = [name for name in options if name not in accepted]
    if patches and set(formats) not in ({"dota"}, {"geo"}):
        misplaced.append("patch-size")
    if "geo" in formats:
        misplaced += sorted(patches.keys() & {"gap", "scales"})
    if infrared and "modality" in accepted:
        misplaced.append("infrared")
    if misplaced:
        raise InputError(f"The format {' with '.join(formats)} has no option --{misplaced[0].replace('_', '-')}.")
    if infrared and (patches or modality not in (None, "rgb+ir")):
        other = "--patch-size" if patches else f"--modality {modality}"
        raise InputError(f"--infrared makes pairs, so it cannot go with {other}.")


def _read(format_name: str, folder: SourceFolder, modality: str | None, options: Mapping[str, Any]) -> Conversion:
    """Read one source, with those of the options that its format has."""
    accepted = signature(READERS[format_name]).parameters
    given = dict(options, modality=modality or "ir")
    return READERS[format_name](folder, **{name: value for name, value in given.items() if name in accepted})


def _cut(conversion: Conversion, out: OutputFolder, is_map: bool, patches: Mapping[str, Any]) -> None:
    if not is_map:
        cut_patches(conversion, out, **patches)
        return
    cut_maps(conversion, out, **patches)
    if "train" in conversion.splits and "val" not in conversion.splits:  # there was only one scene
        add_held_out(conversion, conversion, conversion.splits.pop("train"))


def _add_warnings(conversion: Conversion, is_map: bool) -> None:
    if "train" not in conversion.splits:
        return
    learned = {box.name for scene in conversion.splits["train"] for box in scene.boxes if not box.ignored}
    if others := [name for name in conversion.classes if name not in learned]:
        conversion.notes.append(
            f"Warning: these classes have no boxes in train, so cannot be learned: {', '.join(others)}."
        )
    if is_map and "val" not in conversion.splits:
        conversion.notes.append("Warning: training needs a val split. --patch-size 1024 makes one from a single scene.")


def convert(
    format_name: str,
    source: Path,
    out: Path,
    modality: str | None = None,
    infrared: Path | None = None,
    patches: dict[str, Any] | None = None,
    also: Sequence[tuple[str, Path]] = (),
    images: Sequence[Path] = (),
    renames: Mapping[str, str] | None = None,
    **options: Any,
) -> Conversion:
    """Convert a source, and any further ones in `also`, each with its format.

    `options` are those of the formats' readers, and `patches` those of `cut_patches`.
    """
    sources = [(format_name, source), *also]
    _check_sources(sources, [*images, *filter(None, [infrared])])
    _check_options(list(dict.fromkeys(name for name, _ in sources)), options, modality, infrared, patches or {})
    folders = [SourceFolder(path, out, infrared, images) for _, path in sources]
    parts = [_read(name, folder, modality, options) for (name, _), folder in zip(sources, folders, strict=True)]
    if any(out.resolve() / f"{split}.json" in folder.used for folder in folders for split in SPLITS):
        raise InputError(f"Writing to {out} could replace the source's own label files. Choose another folder.")
    if infrared:
        for part in parts:
            part.pair_with(infrared)
    rename_classes(parts, renames or {})
    conversion = merge(parts)
    conversion.skipped = unused_files(folders)
    if modality or infrared:
        conversion.info["modality"] = "rgb+ir" if infrared else modality
    outputs = OutputFolder(out)
    if patches:
        _cut(conversion, outputs, format_name == "geo", patches)
    _add_warnings(conversion, format_name == "geo")
    _write(conversion, outputs)
    return conversion


def summary_rows(conversion: Conversion) -> list[Sequence[Any]]:
    """A column for each split: images, boxes, boxes by class, and boxes by the root of their area."""
    columns = []
    for scenes in conversion.splits.values():
        boxes = [box for scene in scenes for box in scene.boxes if not box.ignored]
        names = Counter(box.name for box in boxes)
        sizes = np.histogram([box.size_area for box in boxes], np.square(SIZE_EDGES))[0]
        ignored = sum(len(scene.boxes) for scene in scenes) - len(boxes)
        columns.append([len(scenes), len(boxes), *(names[name] for name in conversion.classes), *sizes, ignored])
    buckets = [f"{low}-{high} px" if high < np.inf else f"over {low} px" for low, high in pairwise(SIZE_EDGES)]
    titles = ["images", "boxes", *(f"  {title}" for title in [*conversion.classes, *buckets]), "ignored regions"]
    return list(zip(titles, *columns, strict=True))
