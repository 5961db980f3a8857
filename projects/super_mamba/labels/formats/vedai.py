"""VEDAI (Razakarivony and Jurie, 2016): pairs in Vehicules512/ or Vehicules1024/, and oriented boxes in two layouts."""

from collections import Counter, defaultdict
from pathlib import Path

from ...errors import InputError
from ..conversion import Conversion
from ..hold_out import PAPER_SHARES, HoldOut
from ..scenes import Box, Scene, polygon_box
from ..source import SourceFolder, by_stem
from ..text import lines_of, numbers
from .pairs import images_in, read_pairs

SIZES = 512, 1024
# By the files' own id. The usual protocol takes the first eight, and another adds the plane.
CLASSES = {
    1: "car", 11: "pickup", 5: "camping", 2: "truck", 10: "other", 4: "tractor", 23: "boat", 9: "van",
    31: "plane", 7: "motorcycle", 8: "bus",
}  # fmt: skip


def _box(words: list[str], aggregate: bool) -> Box:
    """An aggregate row is `id cx cy angle x*4 y*4 class contained occluded`, and an image's own row is
    `cx cy angle class contained occluded x*4 y*4`."""
    if len(words) != (15 if aggregate else 14):
        raise ValueError(f"the row has {len(words)} columns, and a box with its corners has {15 if aggregate else 14}")
    values = numbers(words)
    corners, class_id = (values[4:12], values[12]) if aggregate else (values[6:], values[3])
    if class_id not in CLASSES:
        raise ValueError(f"{class_id:g} is not one of VEDAI's class ids")
    return polygon_box(
        [x for point in zip(corners[:4], corners[4:], strict=True) for x in point], CLASSES[int(class_id)]
    )


def _fold_stems(source: SourceFolder, name: str) -> list[str]:
    for file in source.files_in(*(f"annotations{size}" for size in SIZES)):  # the folds are the same at both sizes
        if file.name.lower() == name:
            source.use([file])
            return [line.zfill(8) for _, line in lines_of(file)]
    raise InputError(f"{source.path} has no {name} in Annotations512/ or Annotations1024/.")


def read_vedai(
    source: SourceFolder, modality: str = "ir", size: int | None = None, classes: int = 8, fold: int | None = None
) -> Conversion:
    """The split is an official `fold`, or else Super Mamba's 7:2:1. Objects of other classes become ignored regions."""
    size = size or (512 if source.files_in("vehicules512") else 1024)
    images = images_in(source, f"vehicules{size}")
    files = by_stem(file for file in source.files_in(f"annotations{size}") if file.suffix.lower() == ".txt")
    if not images or not files:
        raise InputError(f"{source.path} has no {'Annotations' if images else 'Vehicules'}{size}.")
    source.skip(
        source.files_in(*(f"{x}{n}" for x in ("vehicules", "annotations") for n in SIZES if n != size)),
        f"not of --size {size}",
    )
    source.skip((file for stem, file in files.items() if stem.startswith("fold")), "a fold that --fold did not choose")
    colour = {stem[:-3]: image for stem, image in images.items() if stem.endswith("_co")}
    infrared = {stem[:-3]: image for stem, image in images.items() if stem.endswith("_ir")}

    labels: dict[str, Path] = {stem: file for stem, file in files.items() if stem.isdigit()}
    aggregate_rows = defaultdict(list)
    if aggregate := files.get(f"annotation{size}"):
        for where, line in lines_of(aggregate):
            aggregate_rows[line.split()[0].zfill(8)].append((where, line))
        source.skip((labels[x] for x in labels.keys() & aggregate_rows.keys()), f"{aggregate.name} has its labels")
        labels |= dict.fromkeys(aggregate_rows, aggregate)

    conversion = Conversion(source, list(CLASSES.values())[:classes], info=dict(modality=modality))
    others = Counter[str]()

    def add_boxes(scene: Scene, stem: str) -> None:
        for where, line in aggregate_rows.get(stem) or lines_of(labels[stem]):
            with conversion.dropping_bad_row(where):
                box = _box(line.split(), stem in aggregate_rows)
                if box.name not in conversion.classes:
                    others[str(box.name)] += 1
                    box.name = None
                    box.ignored = True
                conversion.add_box(scene, box, where)

    lists = dict(train=f"fold{fold:02d}.txt", val=f"fold{fold:02d}test.txt") if fold else {}
    read_pairs(conversion, colour, infrared, labels, add_boxes, {x: _fold_stems(source, lists[x]) for x in lists})
    for name, count in others.items():
        conversion.notes.append(f"Objects of the class {name}, made ignored regions: {count}.")
    return conversion.finish(HoldOut(PAPER_SHARES, frames_together=1))
