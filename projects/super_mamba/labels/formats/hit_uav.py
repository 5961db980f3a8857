"""HIT-UAV (Suo et al., 2023): VOC's layout, four classes, and DontCare regions."""

from collections import defaultdict
from pathlib import Path

from ...errors import InputError
from ..conversion import Conversion
from ..source import SourceFolder
from ..text import read_label_file
from .voc import read_voc_scenes

FILES_TO_LOOK_AT = 20


def _choose_labels(source: SourceFolder, oriented: bool) -> None:
    """Skip the other kind of labels. The download has a folder of each, and its copies name them in many ways."""
    by_folder: dict[Path, list[Path]] = defaultdict(list)
    for file in source.with_suffix(".xml"):
        by_folder[file.parent].append(file)
    by_kind: dict[bool, list[Path]] = defaultdict(list)
    for files in by_folder.values():
        sample = files[:: -(-len(files) // FILES_TO_LOOK_AT)]
        by_kind[any(b"robndbox" in read_label_file(file).lower() for file in sample)] += files
    if oriented and not by_kind[True]:
        raise InputError(f"{source.path} has no oriented labels: no XML file has a <robndbox>.")
    if by_kind[oriented]:
        source.skip(by_kind[not oriented], "upright labels" if oriented else "oriented labels, which --oriented takes")


def read_hit_uav(source: SourceFolder, oriented: bool = False) -> Conversion:
    _choose_labels(source, oriented)
    conversion = read_voc_scenes(source)
    conversion.info["modality"] = "ir"
    for box in conversion.boxes():
        if str(box.name).casefold() == "dontcare":
            box.name = None
            box.ignored = True
    conversion.settle_classes(["Person", "Car", "Bicycle", "OtherVehicle"], closed=True)
    return conversion.finish()
