"""What a model needs to know about a dataset, found by checking all of it before any work starts."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..console import tracked
from ..errors import InputError
from .images import MAX_PIXELS, has_transparency, read_header, read_pixels, require_at_most
from .labels import Scene, Split, shared_split
from .preprocessing import Preprocessing

# Training crops must hold whole objects. Images shrink if more than 5% of the objects are longer than this, in pixels.
LONGEST_USUAL_SIDE = 128
FOURTH_BANDS_TO_LOOK_AT = 8


@dataclass(frozen=True)
class DataProfile:
    classes: list[str]
    category_ids: list[int | str]
    preprocessing: Preprocessing


def load_split(folder: Path, name: str) -> Split:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. --data takes the folder that `super-mamba convert` wrote.")
    path = folder / f"{name}.json"
    if not path.is_file():
        present = ", ".join(sorted(file.name for file in folder.glob("*.json"))[:10])
        hint = f"The folder has {present}." if present else "Make it with `super-mamba convert`."
        raise InputError(f"{path} does not exist. {hint}")
    split = shared_split(path)
    if not split.scenes:
        raise InputError(f"{path} lists no images.")
    return split


def require_known_classes(split: Split, classes: list[str], source: Path | str) -> None:
    """Classes are matched by name, so their order and ids are free, and a split may lack some."""
    if not set(split.category_ids) <= set(classes):
        raise InputError(
            f"The classes differ: {split.path} has {', '.join(split.category_ids)}, "
            f"and {source} has {', '.join(classes)}."
        )


def scene_size(scene: Scene) -> tuple[int, int]:
    """A label file need not give an image's width and height."""
    return (scene.width, scene.height) if scene.width and scene.height else read_header(scene.path)[:2]


def _checked_bands(scene: Scene, label_file: Path) -> int:
    headers = {path: read_header(path) for path in (scene.path, scene.partner) if path}
    for path, (width, height, _) in headers.items():
        require_at_most(MAX_PIXELS, width, height, path)
        if scene.width and (width, height) != (scene.width, scene.height):
            raise InputError(f"{path} is {width}x{height}, but {label_file.name} says {scene.width}x{scene.height}.")
    return headers[scene.path].bands


def check_images(split: Split) -> int:
    """Read every image's header, and give the number of bands that the split has."""
    by_bands = defaultdict(list)
    try:
        for scene in tracked(split.scenes, "Checking images"):
            by_bands[_checked_bands(scene, split.path)].append(scene.path)
    except InputError as error:
        raise InputError(f"{split.path}: {error}") from error
    if split.scenes[0].partner:
        return 4
    if four := by_bands.get(4):
        sample = four[:: -(-len(four) // FOURTH_BANDS_TO_LOOK_AT)]
        if all(has_transparency(read_pixels(path)) for path in sample):
            by_bands[3] += by_bands.pop(4)
    if len(by_bands) > 1 and set(by_bands) != {1, 3}:
        kinds = " and ".join(f"{paths[0]} has {bands}" for bands, paths in by_bands.items())
        raise InputError(f"The images of {split.path} differ in their bands: {kinds}.")
    bands = max(by_bands)
    return 1 if bands == 3 and split.info.get("modality") == "ir" else bands  # infrared is often saved as colour


def require_bands(split: Split, found: int, preprocessing: Preprocessing) -> None:
    if found != preprocessing.bands and {found, preprocessing.bands} != {1, 3}:
        raise InputError(f"The images of {split.path} have {found} bands, and the model takes {preprocessing.bands}.")


def object_sides(split: Split) -> np.ndarray:
    """The longer side of every object. A split must have objects to be trained or validated on."""
    corners = np.array([box.corners for scene in split.scenes for box in scene.boxes if not box.ignored])
    if not len(corners):
        raise InputError(f"{split.path} has no labelled objects.")
    return (corners[:, 2:] - corners[:, :2]).max(1)


def profile_split(split: Split, longest_side: int | None = None, greyscale: bool = False) -> DataProfile:
    usual_side = max(float(np.percentile(object_sides(split), 95)), LONGEST_USUAL_SIDE)
    scale = 1.0 if longest_side else round(LONGEST_USUAL_SIDE / usual_side, 3)
    bands = check_images(split)
    if greyscale and bands not in (1, 3):
        raise InputError(f"greyscale=True is for colour images, and those of {split.path} have {bands} bands.")
    trained_side = max(max(scene_size(scene)) for scene in split.scenes) if longest_side else None
    preprocessing = Preprocessing(1 if greyscale else bands, scale, longest_side, trained_side=trained_side)
    return DataProfile(list(split.category_ids), list(split.category_ids.values()), preprocessing)


def shared_images(first: Split, second: Split) -> list[Path]:
    """The images of `second` that are, byte for byte, also in `first`. Only files of equal size are read."""

    def digest(path: Path) -> bytes:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha1").digest()

    sizes = [
        {scene.path: scene.path.stat().st_size for scene in split.scenes if scene.path.is_file()}
        for split in (first, second)
    ]
    common = set(sizes[0].values()) & set(sizes[1].values())
    known = {digest(path) for path, size in sizes[0].items() if size in common}
    return [path for path, size in sizes[1].items() if size in common and digest(path) in known]
