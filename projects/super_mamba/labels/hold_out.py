"""Making the splits that a dataset lacks, so that adding images moves none of the earlier ones."""

import hashlib
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..files import absolute
from ..identity import folded
from .coco_file import listed_scenes
from .folder_names import is_image_folder
from .scenes import Scene
from .source import SourceFolder

# Multiples of this, less their whole parts, fill the range from 0 to 1 evenly at every count.
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class HoldOut(NamedTuple):
    shares: dict[str, float]  # of the training images, for each new split
    frames_together: int = 0  # for numbered images: how many neighbours go to one split


DEFAULT = HoldOut({"val": 0.2})
PAPER_SHARES = {"val": 0.1, "test": 0.2}  # Super Mamba's 7:2:1


def _by_name(source: SourceFolder, image: Path) -> float:
    """Give a number from 0 to 1 that depends only on an image's name in its dataset."""
    *folders, _ = source.own_parts(image)
    name = folded("/".join([*(folder for folder in folders if not is_image_folder(folder)), image.stem]))
    return int.from_bytes(hashlib.sha256(name.encode(errors="backslashreplace")).digest()[:6]) / 2**48


def _places(source: SourceFolder, scenes: list[Scene], frames_together: int) -> list[float]:
    """Give each scene a number from 0 to 1, the same for a run of numbered frames."""
    numbers = [re.match(r"\d{1,12}", scene.path.stem) for scene in scenes]
    if not frames_together or not all(numbers):
        return [_by_name(source, scene.path) for scene in scenes]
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


def hold_out(source: SourceFolder, scenes: list[Scene], recipe: HoldOut) -> Mapping[str, list[Scene]]:
    """Divide training scenes into train and the recipe's splits. One that was converted before keeps its split."""
    names = [*recipe.shares, "train"]
    earlier_split = _earlier_splits(source.out, names)
    places = _places(source, scenes, recipe.frames_together)

    def split_at(place: float) -> str:
        for name, share in recipe.shares.items():
            if (place := place - share) < 0:
                return name
        return "train"

    chosen = [earlier_split(scene.path) or split_at(place) for scene, place in zip(scenes, places, strict=True)]
    # In a very small dataset, train or val may have got no objects. It takes the labelled image nearest to it.
    labelled = sorted((index for index, scene in enumerate(scenes) if scene.boxes), key=places.__getitem__)
    if "train" not in {chosen[index] for index in labelled}:
        chosen[labelled[-1] if labelled else -1] = "train"
    if len(labelled) > 1 and "val" not in {chosen[index] for index in labelled}:
        in_train = [index for index in labelled if chosen[index] == "train"]
        chosen[next(index for index in labelled if [index] != in_train)] = "val"
    return {name: [scene for scene, split in zip(scenes, chosen, strict=True) if split == name] for name in names}
