"""LLVIP (Jia et al., 2021): visible/{train,test}, infrared/{train,test}, and a VOC file for each pair."""

from ...errors import InputError
from ..conversion import Conversion
from ..hold_out import HoldOut
from ..source import SourceFolder, by_stem
from .pairs import images_in, read_pairs
from .voc import add_voc_boxes


def read_llvip(source: SourceFolder, modality: str = "ir") -> Conversion:
    labels = by_stem(file for file in source.files_in("annotations") if file.suffix.lower() == ".xml")
    if not labels:
        raise InputError(f"{source.path} has no XML files in Annotations/.")
    conversion = Conversion(source, info=dict(modality=modality))
    colour = images_in(source, "visible")
    infrared = images_in(source, "infrared")
    read_pairs(conversion, colour, infrared, labels, lambda scene, stem: add_voc_boxes(conversion, scene, labels[stem]))
    conversion.settle_classes(["person"], closed=True)
    return conversion.finish(HoldOut({"val": 0.1}, frames_together=100))
