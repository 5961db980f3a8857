"""LLVIP (Jia et al., 2021): visible/{train,test}, infrared/{train,test}, and a VOC file for each pair."""

from pathlib import Path

from ...console import tracked
from .conversion import Conversion
from .sources import child, files_in, images_in, required_child, scene_in_modality
from .voc import add_voc_boxes


def read_llvip(source: Path, modality: str = "ir") -> Conversion:
    labels, conversion = (
        files_in(required_child(source, "Annotations"), ".xml"),
        Conversion(info=dict(modality=modality)),
    )
    for split in ("train", "test"):
        colour, infrared = (images_in(child(child(source, kind), split)) for kind in ("visible", "infrared"))
        files = colour | infrared
        conversion.note_some(
            [files[stem] for stem in files.keys() - labels.keys()], "Images left out, having no XML file"
        )
        conversion.splits[split] = [
            add_voc_boxes(conversion, scene_in_modality(modality, colour.get(stem), infrared.get(stem)), labels[stem])
            for stem in tracked(sorted(files.keys() & labels.keys()), f"Reading {split}")
        ]
    conversion.settle_classes(["person"], closed=True)
    conversion.hold_out({"val": 0.1}, neighbours_together=True)
    return conversion.finish(source)
