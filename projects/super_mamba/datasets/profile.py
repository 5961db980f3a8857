"""What a model needs to know about a dataset, found by checking all of it before any work starts."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..console import tracked
from ..errors import InputError
from .images import read_header
from .labels import Scene, read_split

# Training crops must hold whole objects. Images shrink if more than 5% of the objects are longer than this, in pixels.
LONGEST_USUAL_SIDE = 160


@dataclass(frozen=True)
class DataProfile:
    classes: list[str]
    category_ids: list[int | str]
    bands: int
    scale: float  # what images are resized by on their way into the network


def split_file(folder: Path, split: str) -> Path:
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder. --data takes the folder that `super-mamba convert` wrote.")
    path = folder / f"{split}.json"
    if not path.is_file():
        present = ", ".join(sorted(file.name for file in folder.glob("*.json"))[:10])
        hint = f"The folder has {present}." if present else "Make it with `super-mamba convert`."
        raise InputError(f"{path} does not exist. {hint}")
    return path


def require_same_classes(found: list[str], found_in: Path | str, expected: list[str], expected_in: Path | str) -> None:
    """Classes are matched by name, so their order and ids are free."""
    if set(found) != set(expected):
        raise InputError(
            f"The classes differ: {found_in} has {', '.join(found)}, and {expected_in} has {', '.join(expected)}."
        )


def _checked_bands(scenes: list[Scene], label_file: Path) -> int:
    bands = 1
    for scene in tracked(scenes, "Checking images"):
        try:
            header = read_header(scene.path)
        except InputError as error:
            raise InputError(f"{label_file}: {error}") from error
        if header[:2] != (scene.width, scene.height):
            raise InputError(
                f"{scene.path} is {header.width}x{header.height}, but {label_file} says {scene.width}x{scene.height}."
            )
        bands = max(bands, header.bands)
    return bands


def profile_split(label_file: Path) -> DataProfile:
    scenes, ids = read_split(label_file)
    corners = np.array([box.corners for scene in scenes for box in scene.boxes if not box.ignored])
    if not len(corners):
        raise InputError(f"{label_file} has no labelled objects.")
    usual_side = np.percentile((corners[:, 2:] - corners[:, :2]).max(1), 95)
    scale = min(1.0, round(float(LONGEST_USUAL_SIDE / usual_side), 3))
    return DataProfile(list(ids), list(ids.values()), _checked_bands(scenes, label_file), scale)
