"""One reader for each label format. A reader takes the dataset's folder and gives a `Conversion`."""

from collections.abc import Callable
from pathlib import Path

from .conversion import Conversion
from .hit_uav import read_hit_uav
from .voc import read_voc

READERS: dict[str, Callable[[Path], Conversion]] = {"hit-uav": read_hit_uav, "voc": read_voc}
