"""MOTChallenge: for each sequence a text file with a row for each object in each frame, and the frames."""

from collections import defaultdict
from pathlib import Path

from ...console import tracked
from ...errors import InputError
from ...identity import class_name
from ...media.sequences import find_sequences
from ...media.videos import VIDEO_SUFFIXES
from ...outputs import OutputFolder
from ..conversion import Conversion, empty_scene
from ..folder_names import split_of_folders
from ..scenes import Box, Scene
from ..source import SourceFolder
from ..text import lines_of, numbers
from ..video_frames import save_frames
from .masks import DEFAULT_CLASS

Rows = dict[int, list[tuple[str, Box]]]  # by frame, counted from 1: each box, after where it was read


def _row(line: str, names: list[str]) -> tuple[int, Box]:
    """A row is a frame, an id, a box's left, top, width and height, and perhaps a flag that is 0 to ignore it.

    In a row of eight or nine columns the next one is a class. One of ten ends in a position in the world.
    """
    line = line.rstrip(",; ")
    separator = next((mark for mark in ";\t," if mark in line), None)  # with the first two, a comma is a decimal one
    values = numbers(cell.strip(' "').replace(",", ".") for cell in line.split(separator))
    if len(values) < 6:
        raise ValueError(f"the row has {len(values)} columns, not a frame, an id and a box")
    frame, track, left, top, width, height = values[:6]
    if frame % 1 or track % 1 or frame < 0:
        raise ValueError("the frame and the id are not whole numbers")
    corners = left, top, left + width, top + height
    if values[6:7] == [0]:
        return int(frame), Box(corners, None, ignored=True)
    if track < 0:
        raise ValueError("the box has no id, as in a file of detections")
    label = int(values[7]) if len(values) in (8, 9) and values[7] >= 0 else 1
    if names and not 1 <= label <= len(names) and len(names) > 1:
        raise ValueError(f"the class {label} has no name")
    name = names[min(label, len(names)) - 1] if names else str(label)
    return int(frame), Box(corners, name, track_id=int(track))


def _sequences(source: SourceFolder) -> dict[Path, tuple[Path, list[Path]]]:
    """Give the label file and the images of each sequence, by its folder or its video."""
    in_folder = defaultdict(list)
    for image in source.images():
        in_folder[image.parent].append(image)
    places = [*in_folder, *source.with_suffix(*VIDEO_SUFFIXES)]
    by_parent = defaultdict(list)
    by_name = defaultdict(list)
    for place in places:
        by_parent[place.parent].append(place)
        by_name[(place.name if place in in_folder else place.stem).casefold()].append(place)
    sequences: dict[Path, tuple[Path, list[Path]]] = {}
    for file in source.with_suffix(".txt"):
        if file.name.lower() == "gt.txt":
            home = file.parent.parent if file.parent.name.lower() == "gt" else file.parent
            found = [home] if home in in_folder else by_parent[home]
            if len(found) != 1:
                raise InputError(f"{file} needs one folder of frames, such as img1, or one video in {home}.")
        else:
            split = split_of_folders(source.own_parts(file)[:-1])
            named = by_name[file.stem.casefold()]
            found = [x for x in named if len(named) == 1 or split_of_folders(source.own_parts(x)[:-1]) == split]
            if len(found) > 1:
                raise InputError(f"{file} could hold the labels of {found[0]} or of {found[1]}.")
        for place in found:
            if place in sequences:
                raise InputError(f"Both {sequences[place][0]} and {file} could hold the labels of {place}.")
            sequences[place] = file, in_folder.get(place, [])
    return sequences


def _frames(place: Path, images: list[Path], wanted: range, source: SourceFolder) -> dict[int, Scene]:
    """Make the scenes of a sequence, by their places in it from 0."""
    if images:
        ordered, *others = find_sequences(images)
        if others:
            raise InputError(
                f"{place} has images of several sequences, such as {ordered[0].name} and {others[0][0].name}."
            )
        source.skip(ordered, "a frame that --every passes over")
        return {number: empty_scene(ordered[number]) for number in range(0, len(ordered), wanted.step)}
    out = OutputFolder(source.out or source.root)
    source.use([place])
    return dict(save_frames(place, wanted, source, out))


def _read_sequence(
    conversion: Conversion, place: Path, label_file: Path, images: list[Path], names: list[str], every: int
) -> list[Scene]:
    source = conversion.source
    if not names and (name_file := label_file.with_name("labels.txt")) in source.files:  # CVAT's
        names = [class_name(line) for _, line in lines_of(name_file)]
        source.use([name_file])
    rows: Rows = defaultdict(list)
    for where, line in lines_of(label_file):
        with conversion.dropping_bad_row(where):
            frame, box = _row(line, names)
            rows[frame].append((where, box))
    source.use([label_file])
    first = 0 if 0 in rows else 1
    scenes = _frames(place, images, range(0, max(rows, default=0) + 1 - first or 1, every), source)
    for number, scene in scenes.items():
        scene.sequence = "/".join(source.own_parts(place)) or place.name
        scene.frame = number
    for frame, boxes in rows.items():
        ids = set()
        for where, box in boxes if (frame - first) % every == 0 else ():
            if frame - first not in scenes:
                conversion.dropped.append(f"{where}: {place.name} has no frame {frame}")
            elif box.track_id is not None and (box.name, box.track_id) in ids:
                conversion.dropped.append(f"{where}: frame {frame} already has the id {box.track_id}")
            else:
                ids.add((box.name, box.track_id))
                conversion.add_box(scenes[frame - first], box, where)
    return list(scenes.values())


def read_mot(source: SourceFolder, names: str | None = None, every: int | None = None) -> Conversion:
    """`names` is one class for all objects, or a list for the classes from 1. `every` keeps one frame in that many."""
    sequences = _sequences(source)
    if not sequences:
        raise InputError(
            f"{source.path} has no gt.txt, and no text file with the name of a video or a folder of frames."
        )
    try:
        given = list(map(class_name, names.split(","))) if names else []
    except ValueError as error:
        raise InputError(f"--names is {names!r}. Give it as cow, or as person,car.") from error
    conversion = Conversion(source)
    by_split = defaultdict(list)
    for place in tracked(list(sequences), "Reading"):
        split = split_of_folders(source.own_parts(sequences[place][0])[:-1])
        if scenes := _read_sequence(conversion, place, *sequences[place], given, every or 1):
            by_split[split.split if split and split.split != "trainval" else "train"].append(scenes)
    conversion.splits = {split: [scene for scenes in own for scene in scenes] for split, own in by_split.items()}
    if len(by_split.get("train", ())) == 1 and "val" not in by_split:  # so that its tracks can be scored whole
        conversion.splits["val"] = conversion.splits.pop("train")
        conversion.notes.append("The source has one sequence and no val split, so that sequence is val.")
    named = [box for box in conversion.boxes() if box.name]
    if not given and {box.name for box in named} == {"1"}:
        for box in named:
            box.name = DEFAULT_CLASS
    conversion.settle_classes(given)
    return conversion.finish()
