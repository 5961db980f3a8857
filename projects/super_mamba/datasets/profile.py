"""What a model needs to know about a dataset, found by checking all of it before any work starts."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..console import tracked
from ..errors import InputError
from ..identity import ClassIndex, distinct_classes
from ..labels.coco_file import shared_split
from ..labels.scenes import Scene, Split
from ..media.eight_bit import has_transparency
from ..media.georeference import pixel_size
from ..media.opening import open_raster, read_header
from ..media.preprocessing import Preprocessing
from ..media.rasters import MAX_PIXELS, require_at_most
from .scaling import choose_scale, object_sides

LAST_BANDS_TO_LOOK_AT = 8
GSD_SAMPLES = 200


@dataclass(frozen=True)
class DataProfile:
    classes: list[str]
    category_ids: list[int | str]
    preprocessing: Preprocessing

    @classmethod
    def of(cls, stored: dict) -> "DataProfile":
        return cls(list(stored["classes"]), list(stored["category_ids"]), Preprocessing(**stored["preprocessing"]))

    def to_dict(self) -> dict:
        return dict(classes=self.classes, category_ids=self.category_ids, preprocessing=self.preprocessing.to_dict())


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
    if None in map(ClassIndex(classes).find, split.category_ids):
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


def check_images(split: Split, model_bands: int | None = None) -> int:
    """Read every image's header, and give the number of bands that the split has."""
    by_bands = defaultdict(list)
    try:
        for scene in tracked(split.scenes, "Checking images"):
            by_bands[_checked_bands(scene, split.path)].append(scene.path)
    except InputError as error:
        raise InputError(f"{split.path}: {error}") from error
    if split.scenes[0].partner:
        return 4
    with_alpha = {2, 4} | ({model_bands + 1} if model_bands and model_bands > 3 else set())
    for bands in sorted(by_bands.keys() & with_alpha - {model_bands}):
        sample = by_bands[bands][:: -(-len(by_bands[bands]) // LAST_BANDS_TO_LOOK_AT)]
        if all(has_transparency(open_raster(path)) for path in sample):
            by_bands[bands - 1] += by_bands.pop(bands)
    if len(by_bands) > 1 and set(by_bands) != {1, 3}:
        kinds = " and ".join(f"{paths[0]} has {bands}" for bands, paths in by_bands.items())
        raise InputError(f"The images of {split.path} differ in their bands: {kinds}.")
    bands = max(by_bands)
    return 1 if bands == 3 and split.info.get("modality") == "ir" else bands  # infrared is often saved as colour


def require_bands(split: Split, found: int, preprocessing: Preprocessing) -> None:
    if not preprocessing.file_bands and not preprocessing.takes(found):
        raise InputError(f"The images of {split.path} have {found} bands, and the model takes {preprocessing.bands}.")


def gsd_range(split: Split) -> list[float] | None:
    """Give the finest and the coarsest usual pixel size in metres, if most images' labels or files tell theirs."""
    scenes = split.scenes[:: -(-len(split.scenes) // GSD_SAMPLES)]
    known = [size for x in scenes if (size := x.gsd or pixel_size(x.path, *scene_size(x)))]
    if 2 * len(known) < len(scenes):
        return None
    return [float(f"{size:.4g}") for size in np.percentile(known, [5, 95], method="nearest")]


def profile_split(
    split: Split, longest_side: int | None = None, greyscale: bool = False, scale: float | None = None
) -> DataProfile:
    """Check a training split, and find its classes and bands. With no `scale` or `longest_side`, choose the scale."""
    object_sides(split)
    scale = 1.0 if longest_side else scale or choose_scale(split)
    bands = check_images(split)
    if greyscale and bands not in (1, 3):
        raise InputError(f"greyscale=True is for colour images, and those of {split.path} have {bands} bands.")
    trained_side = max(max(scene_size(scene)) for scene in split.scenes) if longest_side else None
    preprocessing = Preprocessing(
        1 if greyscale else bands, scale, longest_side, trained_side=trained_side, gsd_range=gsd_range(split)
    )
    classes = distinct_classes(split.category_ids)
    return DataProfile(classes, [split.category_ids[name] for name in classes], preprocessing)
