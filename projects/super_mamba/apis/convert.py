"""Converting a dataset, and the account of what came out."""

from collections import Counter
from collections.abc import Sequence
from inspect import signature
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ..datasets.converters import READERS, Conversion
from ..datasets.converters.coco import label_files
from ..datasets.converters.patches import cut_patches
from ..errors import InputError
from ..files import replacing

SIZE_EDGES = (0, 8, 16, 32, 96, np.inf)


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
    if not (source.is_dir() or (source.is_file() and format_name in ("yolo", "coco"))):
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
        raise InputError(f"The format {format_name} has no option --{misplaced[0]}.")
    if format_name == "coco" and out.resolve() in {file.parent.resolve() for file in label_files(source).values()}:
        raise InputError(f"Writing to {out} could replace the source's own label files. Choose another folder.")

    conversion = reader(source, **options)
    if infrared:
        conversion.pair_with(infrared)
    if modality or infrared:
        conversion.info["modality"] = "rgb+ir" if infrared else modality
    if patches:
        cut_patches(conversion, out, **patches)
    conversion.write(out)
    if conversion.dropped:
        with replacing(out / "dropped.txt") as file:
            file.write("".join(f"{line}\n" for line in conversion.dropped).encode(errors="replace"))
    stale = [
        name for name in ("train", "val", "test") if name not in conversion.splits and (out / f"{name}.json").exists()
    ]
    conversion.notes += [f"{out / name}.json is from an earlier conversion." for name in stale]
    return conversion


def summary_rows(conversion: Conversion) -> list[Sequence[Any]]:
    """A column for each split: images, boxes, boxes by class, and boxes by the root of their area."""
    columns = []
    for scenes in conversion.splits.values():
        boxes = [box for scene in scenes for box in scene.boxes if not box.ignored]
        corners, names = np.array([box.corners for box in boxes]).reshape(-1, 4), Counter(box.name for box in boxes)
        sizes = np.histogram(np.sqrt((corners[:, 2:] - corners[:, :2]).prod(1)), SIZE_EDGES)[0]
        ignored = sum(len(scene.boxes) for scene in scenes) - len(boxes)
        columns.append([len(scenes), len(boxes), *(names[name] for name in conversion.classes), *sizes, ignored])
    buckets = [f"{low}-{high} px" if high < np.inf else f"over {low} px" for low, high in pairwise(SIZE_EDGES)]
    titles = ["images", "boxes", *(f"  {title}" for title in [*conversion.classes, *buckets]), "ignored regions"]
    return list(zip(titles, *columns, strict=True))
