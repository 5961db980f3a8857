"""VEDAI (Razakarivony and Jurie, 2016): pairs in Vehicules512/ or Vehicules1024/, and oriented boxes in two layouts."""

from collections import Counter, defaultdict
from pathlib import Path

from ...console import tracked
from ...errors import InputError
from ..labels import Box, polygon_box
from .conversion import PAPER_SHARES, Conversion
from .sources import child, files_in, images_in, lines_of, listed_stems, numbers, required_child, scene_in_modality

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


def _rows(folder: Path, size: int, stems: list[str]) -> dict[str, list[tuple[str, list[str], bool]]]:
    """Each labelled image's rows: where each is, its words, and whether it is from the aggregate file."""
    files, rows = files_in(folder, ".txt"), defaultdict(list)
    if aggregate := files.get(f"annotation{size}"):
        for where, line in lines_of(aggregate):
            rows[line.split()[0].zfill(8)].append((where, line.split(), True))
    for stem in set(stems) & files.keys() - rows.keys():
        rows[stem] = [(where, line.split(), False) for where, line in lines_of(files[stem])]
    return dict(rows)


def _fold_list(source: Path, name: str) -> dict[str, str]:
    for size in (512, 1024):  # the folds are the same at both sizes
        if file := child(child(source, f"annotations{size}"), name):
            return listed_stems(file)
    raise InputError(f"{source} has no {name} in Annotations512/ or Annotations1024/.")


def read_vedai(
    source: Path, modality: str = "ir", size: int | None = None, classes: int = 8, fold: int | None = None
) -> Conversion:
    """The split is an official `fold`, or else Super Mamba's 7:2:1. Objects of other classes become ignored regions."""
    size = size or (512 if child(source, "vehicules512") else 1024)
    images = images_in(required_child(source, f"Vehicules{size}"))
    stems = sorted({stem[:-3] for stem in images if stem.endswith(("_co", "_ir"))})
    rows = _rows(required_child(source, f"Annotations{size}"), size, stems)
    conversion = Conversion(list(CLASSES.values())[:classes], info=dict(modality=modality))
    conversion.note_some([stem for stem in stems if stem not in rows], "Images left out, having no labels")
    conversion.note_some(list(rows.keys() - set(stems)), "Labelled images that are absent")
    scenes, others = {}, Counter[str]()
    for stem in tracked([stem for stem in stems if stem in rows], "Reading"):
        scenes[stem] = scene_in_modality(modality, images.get(f"{stem}_co"), images.get(f"{stem}_ir"))
        for where, words, aggregate in rows[stem]:
            try:
                box = _box(words, aggregate)
            except ValueError as error:
                conversion.dropped.append(f"{where}: {error}")
                continue
            if box.name not in conversion.classes:
                others[str(box.name)] += 1
                box.name, box.ignored = None, True
            conversion.add_box(scenes[stem], box, where)
    conversion.notes += [
        f"Objects of the class {name}, made ignored regions: {count}." for name, count in others.items()
    ]
    if fold:
        lists = {
            "train": _fold_list(source, f"fold{fold:02d}.txt"),
            "val": _fold_list(source, f"fold{fold:02d}test.txt"),
        }
        conversion.splits = {split: [scenes[x] for x in listed if x in scenes] for split, listed in lists.items()}
        conversion.note_some(
            list(scenes.keys() - lists["train"] - lists["val"].keys()), "Images left out, being in no fold"
        )
    else:
        conversion.splits["train"] = list(scenes.values())
        conversion.hold_out(PAPER_SHARES)
    return conversion.finish(source)
