"""HIT-UAV (Suo et al., 2023): VOC's layout, four classes, and DontCare regions."""

from ..conversion import Conversion
from ..source import SourceFolder
from .voc import read_voc_scenes


def read_hit_uav(source: SourceFolder) -> Conversion:
    conversion = read_voc_scenes(source)
    conversion.info["modality"] = "ir"
    for box in conversion.boxes():
        if str(box.name).casefold() == "dontcare":
            box.name = None
            box.ignored = True
    conversion.settle_classes(["Person", "Car", "Bicycle", "OtherVehicle"], closed=True)
    return conversion.finish()
