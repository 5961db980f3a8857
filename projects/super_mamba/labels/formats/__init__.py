"""One reader for each label format. It takes a `SourceFolder` and its own options."""

from collections.abc import Callable

from ..conversion import Conversion
from .coco import read_coco
from .csv import read_csv
from .dota import read_dota
from .hit_uav import read_hit_uav
from .llvip import read_llvip
from .m3fd import read_m3fd
from .masks import read_masks
from .mot import read_mot
from .vedai import read_vedai
from .voc import read_voc
from .yolo import read_yolo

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
}
