"""M3FD (Liu et al., 2022): Vis/, Ir/, and VOC files in Annotation/ or, in some copies, one COCO file."""

from ...errors import InputError
from ...identity import folded
from ..coco_file import read_split
from ..conversion import Conversion
from ..hold_out import PAPER_SHARES, HoldOut
from ..scenes import Scene
from ..source import SourceFolder, by_stem
from .coco import add_coco_boxes
from .pairs import images_in, read_pairs
from .voc import add_voc_boxes

CLASSES = ["People", "Car", "Bus", "Motorcycle", "Lamp", "Truck"]


def read_m3fd(source: SourceFolder, modality: str = "ir", lists: bool = False) -> Conversion:
    """There is no official split, but some copies have lists in meta/. With `lists`, they must be there.

    Neighbouring numbers are frames of one scene, so the automatic split keeps runs of them together.
    """
    if lists and not source.files_in("meta"):
        raise InputError(f"{source.path} has no meta/ with lists of its splits.")
    conversion = Conversion(source, info=dict(modality=modality))
    labels = by_stem(file for file in source.files_in("annotation", "annotations") if file.suffix.lower() == ".xml")
    listed: dict[str, Scene] = {}
    if not labels:
        coco_files = source.with_suffix(".json")
        if len(coco_files) != 1:
            raise InputError(f"{source.path} has neither XML files in Annotation/ nor a single COCO file.")
        scenes = read_split(coco_files[0], conversion.dropped.append).scenes
        labels = dict.fromkeys(by_stem(scene.path for scene in scenes), coco_files[0])
        for scene in scenes:
            if (first := listed.setdefault(folded(scene.path.stem), scene)) is not scene:
                first.boxes += scene.boxes

    def add_boxes(scene: Scene, stem: str) -> None:
        if listed:
            add_coco_boxes(conversion, scene, listed[stem], labels[stem])
        else:
            add_voc_boxes(conversion, scene, labels[stem])

    read_pairs(conversion, images_in(source, "vis"), images_in(source, "ir"), labels, add_boxes)
    conversion.settle_classes(CLASSES, closed=True)
    return conversion.finish(HoldOut(PAPER_SHARES, frames_together=100))
