"""HIT-UAV (Suo et al., 2023): VOC's layout, four classes, and DontCare regions."""

from pathlib import Path

from .conversion import Conversion
from .voc import read_voc


def read_hit_uav(source: Path) -> Conversion:
    return read_voc(source, classes=["Person", "Car", "Bicycle", "OtherVehicle"], ignored_name="DontCare")
