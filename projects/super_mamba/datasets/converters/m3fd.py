"""M3FD (Liu et al., 2022): Vis/, Ir/, and VOC files in Annotation/ or, in some copies, one COCO file."""

from pathlib import Path

from ...console import tracked
from ...errors import InputError
from ..labels import Scene, read_split
from .coco import add_coco_boxes
from .conversion import PAPER_SHARES, Conversion
from .sources import child, files_in, images_in, listed_stems, required_child, scene_in_modality
from .voc import add_voc_boxes

CLASSES = ["People", "Car", "Bus", "Motorcycle", "Lamp", "Truck"]


def read_m3fd(source: Path, modality: str = "ir", lists: bool = False) -> Conversion:
    """There is no official split. Neighbouring numbers are frames of one scene, so ours keeps runs of them together.

    With `lists`, the split is that of meta/{train,val,test}.txt.
    """
    conversion = Conversion(info=dict(modality=modality))
    colour, infrared = images_in(child(source, "vis")), images_in(child(source, "ir"))
    labels: dict[str, Path | Scene] = dict(files_in(child(source, "annotation", "annotations"), ".xml"))
    coco_files = list(files_in(source, ".json").values())
    if not labels:
        if len(coco_files) != 1:
            raise InputError(f"{source} has neither XML files in Annotation/ nor a single COCO file.")
        labels = {x.path.stem.casefold(): x for x in read_split(coco_files[0], conversion.dropped.append).scenes}

    files, scenes = colour | infrared, {}
    conversion.note_some([files[stem] for stem in files.keys() - labels.keys()], "Images left out, having no labels")
    conversion.note_some(list(labels.keys() - files.keys()), "Labels left out, having no image")
    for stem in tracked(sorted(files.keys() & labels.keys()), "Reading"):
        scenes[stem], label = scene_in_modality(modality, colour.get(stem), infrared.get(stem)), labels[stem]
        if isinstance(label, Path):
            add_voc_boxes(conversion, scenes[stem], label)
        else:
            add_coco_boxes(conversion, scenes[stem], label, coco_files[0])

    if lists:
        folder = required_child(source, "meta")
        for split in ("train", "val", "test"):
            stems = listed_stems(file) if (file := child(folder, f"{split}.txt")) else {}
            conversion.splits[split] = [scenes[stem] for stem in stems if stem in scenes]
            conversion.note_some(list(stems.keys() - scenes.keys()), f"Listed for {split}, but absent")
    else:
        conversion.splits["train"] = list(scenes.values())
        conversion.hold_out(PAPER_SHARES, neighbours_together=True)
    conversion.settle_classes(CLASSES, closed=True)
    return conversion.finish(source)
