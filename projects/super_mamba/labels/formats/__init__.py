"""One file for each label format.

A reader takes a `SourceFolder` and its own options. A writer takes scenes and classes, and gives each file's content.
"""

from collections.abc import Callable, Sequence

from ..conversion import Conversion
from ..scenes import Scene
from .coco import read_coco, write_coco
from .csv import read_csv, write_csv
from .cvat import read_cvat
from .dota import read_dota, write_dota
from .geo import read_geo
from .hit_uav import read_hit_uav
from .llvip import read_llvip
from .m3fd import read_m3fd
from .masks import read_masks
from .mot import read_mot
from .vedai import read_vedai
from .voc import read_voc, write_voc
from .yolo import read_yolo, write_yolo

READERS: dict[str, Callable[..., Conversion]] = {
    "vedai": read_vedai,
    "m3fd": read_m3fd,
    "llvip": read_llvip,
    "hit-uav": read_hit_uav,
    "dota": read_dota,
    "voc": read_voc,
    "yolo": read_yolo,
    "coco": read_coco,
    "masks": read_masks,
    "csv": read_csv,
    "mot": read_mot,
    "cvat": read_cvat,
    "geo": read_geo,
}
WRITERS: dict[str, Callable[[Sequence[Scene], Sequence[str]], dict[str, bytes]]] = {
    "coco": write_coco,
    "yolo": write_yolo,
    "voc": write_voc,
    "dota": write_dota,
    "csv": write_csv,
}
