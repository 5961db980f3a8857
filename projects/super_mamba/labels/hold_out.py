"""Making the splits that a dataset lacks, so that adding images moves none of the earlier ones."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..files import absolute
from ..identity import folded
from ..media.sequences import find_sequences
from .coco_file import listed_scenes
from .folder_names import is_image_folder
from .groups import related_groups
from .scenes import SPLITS, Scene
from .source import SourceFolder

# Multiples of this, less their whole parts, fill the range from 0 to 1 evenly at every count.
_GOLDEN_RATIO = (5**0.5 - 1) / 2
LARGE_GROUP = 0.4  # a group with more than this share of the images is too large to hold out


class HoldOut(NamedTuple):
    shares: dict[str, float]  # of the training images, for each new split
    frames_together: int = 0  # for numbered images: how many neighbours go to one split. With 0, like images do.


DEFAULT = HoldOut({"val": 0.2})
PAPER_SHARES = {"val": 0.1, "test": 0.2}  # Super Mamba's 7:2:1


def _by_name(source: SourceFolder, scene: Scene) -> float:
    """Give a number from 0 to 1 that depends only on the name of an image, or of its video, in its dataset."""
    *folders, file_name = scene.sequence.split("/") if scene.sequence else source.own_parts(scene.path)
    name = folded("/".join([*(folder for folder in folders if not is_image_folder(folder)), Path(file_name).stem]))
    return int.from_bytes(hashlib.sha256(name.encode(errors="backslashreplace")).digest()[:6]) / 2**48


def _places(source: SourceFolder, scenes: list[Scene], frames_together: int) -> list[float]:
    """Give each scene a number from 0 to 1, the same for a run of numbered frames."""
    numbers = [re.match(r"\d{1,12}", scene.path.stem) for scene in scenes]
    if not frames_together or not all(numbers):
        return [_by_name(source, scene) for scene in scenes]
    frames = [int(number[0]) for number in numbers if number]
    while frames_together > 1 and len({frame // frames_together for frame in frames}) < 10:
        frames_together //= 10  # a sample of the dataset has too few runs to share out
    return [frame // frames_together * _GOLDEN_RATIO % 1 for frame in frames]


def _earlier_splits(out: Path | None, names: list[str]) -> Callable[[Path], str | None]:
    """Give a function from an image to its split in the conversion that `out` holds, if that has all these splits."""
    earlier: dict[Path, str] = {}
    try:
        for name in names if out else ():
            scenes = listed_scenes(Path(str(out), f"{name}.json"))
            earlier |= {absolute(scene.path).resolve(): name for scene in scenes}
    except InputError:
        earlier.clear()
    return lambda image: earlier.get(image.resolve()) if earlier else None


@dataclass
class _Group:
    """Scenes that go to one split."""

    members: list[int]
    is_labelled: bool
    is_large: bool
    place: float
    split: str
    is_free: bool  # no other image has decided its split


def _split_at(place: float, recipe: HoldOut) -> str:
    for name, share in recipe.shares.items():
        if (place := place - share) < 0:
            return name
    return "train"


def _divide_one_recording(scenes: list[Scene], members: list[int]) -> list[list[int]] | None:
    """Cut a single video's frames into the first four fifths and the last. Give None if they have no order."""
    if len({scenes[index].sequence for index in members}) == 1 and scenes[members[0]].sequence:
        ordered = sorted(members, key=lambda index: scenes[index].frame or 0)
    else:
        indices = {scenes[index].path: index for index in members}
        files, *others = find_sequences(list(indices))
        if others:
            return None
        ordered = [indices[file] for file in files]
    return [ordered[: len(ordered) * 4 // 5], ordered[len(ordered) * 4 // 5 :]]


def _give_train_and_val_objects(groups: list[_Group], others: Mapping[str, Sequence[Scene]]) -> None:
    """In a very small dataset, train or val may have got no objects. It takes the labelled group nearest to it."""
    labelled = sorted((x for x in groups if x.is_labelled), key=lambda x: (x.is_large and len(x.members), x.place))
    filled = {name for name, scenes in others.items() if any(scene.boxes for scene in scenes)}
    if "train" not in filled | {group.split for group in labelled}:
        (labelled or groups)[-1].split = "train"
    if "val" not in filled | {group.split for group in labelled}:
        in_train = [group for group in labelled if group.split == "train"]
        spare = [group for group in labelled if group.is_free and ("train" in filled or [group] != in_train)]
        for group in spare[:1]:
            group.split = "val"


def hold_out(
    source: SourceFolder, scenes: list[Scene], recipe: HoldOut, others: Mapping[str, Sequence[Scene]], notes: list[str]
) -> dict[str, list[Scene]]:
    """Divide training scenes into train and the recipe's splits.

    One that was converted before keeps its split. A new one follows any related image that has a split, also among
    the `others`, which are the splits that are already settled.
    """
    earlier_split = _earlier_splits(source.out, [*recipe.shares, "train"])
    settled = [earlier_split(scene.path) for scene in scenes] + [name for name, own in others.items() for _ in own]
    places = _places(source, scenes, recipe.frames_together)
    count = len(scenes)
    related = [[index] for index in range(count)]
    if not recipe.frames_together and None in settled:
        related = related_groups([*scenes, *(scene for own in others.values() for scene in own)])
        related = [indices for indices in related if indices[0] < count]

    def group_of(indices: list[int], split: str | None = None) -> _Group:
        members = [index for index in indices if index < count]
        place = places[min(members, key=lambda index: scenes[index].path)]
        is_large = len(members) > max(LARGE_GROUP * count, 1)
        taken = {settled[index] for index in indices}
        anchor = next((name for name in SPLITS if name in taken), None)
        split = anchor or split or ("train" if is_large else _split_at(place, recipe))
        return _Group(members, any(scenes[index].boxes for index in members), is_large, place, split, not anchor)

    groups = [group_of(indices) for indices in related]
    labelled = [group for group in groups if group.is_labelled]
    if len(labelled) == 1 and labelled[0].is_free and len(labelled[0].members) > 1 and not others.get("val"):
        groups.remove(labelled[0])
        if parts := _divide_one_recording(scenes, labelled[0].members):
            groups += [group_of(parts[0], "train"), group_of(parts[1], "val")]
            notes.append("The images are frames of one recording, so its last fifth is held out.")
        else:
            groups += [group_of([index]) for index in labelled[0].members]
            notes.append("Warning: the images all look alike, so val flatters the scores. Give a split of your own.")
    elif together := [len(group.members) for group in groups if len(group.members) > 1]:
        notes.append(
            f"Frames of one video and near-duplicates stay together: {sum(together)} in {len(together)} groups."
        )
    _give_train_and_val_objects(groups, others)
    chosen = {index: settled[index] or group.split for group in groups for index in group.members}
    names = dict.fromkeys(["train", *chosen.values()])
    return {name: [scene for index, scene in enumerate(scenes) if chosen[index] == name] for name in names}
