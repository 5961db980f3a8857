"""Converting a dataset, and the account of what came out."""

from collections import Counter
from collections.abc import Sequence
from inspect import signature
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..labels.coco_file import listed_scenes, split_json
from ..labels.conversion import Conversion
from ..labels.formats import READERS
from ..labels.patches import cut_patches
from ..labels.source import SourceFolder
from ..outputs import OutputFolder

SIZE_EDGES = (0, 8, 16, 32, 96, np.inf)
SPLITS = "train", "val", "test"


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
    out.write_list("skipped.txt", conversion.source.unused().lines())
    _settle_leftover_splits(conversion, out)


def convert(
    format_name: str,
    source: Path,
    out: Path,
    modality: str | None = None,
    infrared: Path | None = None,
    patches: dict[str, Any] | None = None,
    **options: Any,
) -> Conversion:
    """`options` are those of the format's reader, and `patches` those of `cut_patches`."""
    if format_name not in READERS:
        raise InputError(f"{format_name} is not a known format. Choose from {', '.join(READERS)}.")
    if not (source.is_dir() or (source.is_file() and format_name in ("yolo", "coco", "csv"))):
        raise InputError(f"{source} is not a folder.")
    reader = READERS[format_name]
    accepted = signature(reader).parameters
    if "modality" in accepted:
        options |= dict(modality=modality or "ir")
    elif modality == "rgb+ir" and not infrared:
        raise InputError("Name the folder of the infrared partners with --infrared.")
    misplaced = [name for name in options if name not in accepted]
    if patches and format_name != "dota":
        misplaced.append("patch-size")
    if infrared and "modality" in accepted:
        misplaced.append("infrared")
    if misplaced:
        raise InputError(f"The format {format_name} has no option --{misplaced[0].replace('_', '-')}.")
    if infrared and (patches or modality not in (None, "rgb+ir")):
        other = "--patch-size" if patches else f"--modality {modality}"
        raise InputError(f"--infrared makes pairs, so it cannot go with {other}.")
    if infrared and not infrared.is_dir():
        raise InputError(f"{infrared} is not a folder.")

    folder = SourceFolder(source, out, infrared)
    conversion = reader(folder, **options)
    if any(out.resolve() / f"{split}.json" in folder.used for split in SPLITS):
        raise InputError(f"Writing to {out} could replace the source's own label files. Choose another folder.")
    if infrared:
        conversion.pair_with(infrared)
    if modality or infrared:
        conversion.info["modality"] = "rgb+ir" if infrared else modality
    outputs = OutputFolder(out)
    if patches:
        cut_patches(conversion, outputs, **patches)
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
