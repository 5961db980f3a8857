"""Segmentation masks: an image for each photo, in which each blob of one value becomes a box."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage

from ...errors import InputError
from ...identity import class_name
from ...media.opening import has_image_suffix, open_raster
from ..conversion import Conversion, empty_scene, require_size
from ..folder_names import MAY_HOLD_MASKS, is_label_folder
from ..scenes import Box, Scene
from ..search import pair_labels
from ..source import SourceFolder
from ..splits import find_splits

DEFAULT_CLASS = "object"
MAX_VALUES = 10_000  # in one mask
_MASK_ENDING = re.compile(r"[ _.-](masks?|labels?|gt|seg|pixels\d*)$", re.IGNORECASE)
_TOUCHING = np.ones((3, 3), bool)  # pixels that meet at a corner are one blob
_VOID = "255", "#e0e0c0"  # VOC's outline around objects, as an index and as its colour
_SOFT_EDGE = 3  # in pixels


def _values(path: Path) -> tuple[np.ndarray, bool]:
    """Give a mask as [height, width] with 0 for the background, and whether its values are packed colours."""
    raster = open_raster(path)
    pixels = np.nan_to_num(np.ma.filled(raster.read((0, 0, raster.width, raster.height)), 0))
    if pixels.shape[2] in (2, 4):
        colour = pixels[..., :-1]
        alpha = pixels[..., -1:]
        pixels = colour * (alpha > 0) if colour.any() or alpha.all() else alpha
    if (pixels == pixels[..., :1]).all():
        return pixels[..., 0], False
    if pixels.shape[2] != 3 or pixels.dtype != np.uint8:
        raise InputError(f"{path} is no mask: it is neither grey nor 8-bit colour.")
    if path.suffix.lower() in (".jpg", ".jpeg"):  # whose colours are inexact
        return pixels.max(2), False
    return pixels @ np.array([2**16, 2**8, 1]), True


def _has_soft_edges(values: np.ndarray, path: Path) -> bool:
    """Whether a grey mask's lesser values come from compression or smoothing, and do not stand for classes."""
    if path.suffix.lower() in (".jpg", ".jpeg") or (values.dtype.kind == "f" and (values % 1).any()):
        return True
    top = values.max()
    lesser = (values > 0) & (values < top)
    if top < 128 or not lesser.any():
        return False
    # Soft edges lie around bright pixels, and border on the background. Objects within VOC's outline do not.
    near_bright = ndimage.binary_dilation(values >= 0.75 * top, _TOUCHING, _SOFT_EDGE)
    on_outline = ndimage.binary_dilation(values == 0, _TOUCHING) & (values > 0)
    return bool(near_bright[lesser].mean() > 0.9 and lesser[on_outline].any())


def _blobs(values: np.ndarray, is_colour: bool, path: Path) -> Iterator[Box]:
    """Yield a box for each blob, named by its value."""
    levels = np.unique(values[values != 0])
    if len(levels) > MAX_VALUES:
        raise InputError(f"{path} is no mask: it has over {MAX_VALUES:,} different values.")
    indices = np.zeros(values.shape, np.int32)
    indices[values != 0] = np.searchsorted(levels, values[values != 0]) + 1
    for index, (rows, columns) in enumerate(ndimage.find_objects(indices)):
        name = f"#{int(levels[index]):06x}" if is_colour else str(int(levels[index]))
        blobs, _ = ndimage.label(indices[rows, columns] == index + 1, _TOUCHING)
        areas = np.bincount(blobs.ravel())[1:].tolist()
        for (y, x), area in zip(ndimage.find_objects(blobs), areas, strict=True):
            corners = columns.start + x.start, rows.start + y.start, columns.start + x.stop, rows.start + y.stop
            yield Box(corners, name, area=area)


def _read_scene(conversion: Conversion, image: Path, mask: Path) -> Scene:
    scene = empty_scene(image)
    values, is_colour = _values(mask)
    require_size(scene, values.shape[1], values.shape[0], mask)
    if not is_colour and _has_soft_edges(values, mask):
        least = values.max() / 2 if values.dtype.kind == "f" else max(values.max() / 2, 32)
        values = np.where(values >= least, 255, 0)
    for number, box in enumerate(_blobs(values, is_colour, mask), 1):
        conversion.add_box(scene, box, f"{mask}, blob {number}")
    return scene


def _class_names(conversion: Conversion, names: str | None) -> dict[str, str]:
    """Give the class of each value that stands for one."""
    values_by_scene = [{str(box.name) for box in scene.boxes} for scene in conversion.scenes()]
    values = set().union(*values_by_scene)
    try:
        if names and "=" in names:
            pairs = (pair.split("=", 1) for pair in names.split(","))
            return {value.strip().lower(): class_name(name) for value, name in pairs}
        if names and "," not in names:
            return dict.fromkeys(values, class_name(names))
        if names:
            return {str(value): class_name(name) for value, name in enumerate(names.split(","), 1)}
    except ValueError as error:
        raise InputError(f"--names is {names!r}. Give it as ship, as car,ship or as 1=car,2=ship.") from error
    if len(values) == 1 or (values == {"1", "255"} and max(map(len, values_by_scene)) == 1):
        return dict.fromkeys(values, DEFAULT_CLASS)
    if values:
        conversion.notes.append("Each value of the masks is a class. --names gives them names, or joins them.")
    is_like_voc = "1" in values or "#e0e0c0" in values
    return {value: value for value in values if not (is_like_voc and value in _VOID)}


def _mask_files(source: SourceFolder) -> list[Path]:
    def is_mask(file: Path) -> bool:
        folders = [name.lower() for name in source.own_parts(file)[:-1]]
        in_folder = any(is_label_folder(name) or MAY_HOLD_MASKS.fullmatch(name) for name in folders)
        return in_folder or bool(_MASK_ENDING.search(file.stem))

    return [file for file in source.files if has_image_suffix(file) and is_mask(file)]


def read_masks(source: SourceFolder, names: str | None = None) -> Conversion:
    """`names` is one class for all values, a list for the values from 1, or a list of VALUE=NAME."""
    masks = _mask_files(source)
    if not masks:
        raise InputError(f"{source.path} has no masks. They lie in a folder such as masks/, or are named a_mask.png.")
    images = sorted(set(source.images()) - set(masks))
    labels = pair_labels(source, masks, images, lambda mask: _MASK_ENDING.sub("", mask.stem))
    source.skip(masks, "no image has its name")
    conversion = Conversion(source)
    if labels:
        conversion.read_splits(find_splits(source, labels), lambda x: _read_scene(conversion, x, labels[x]))

    classes = _class_names(conversion, names)
    scenes = list({scene.path: scene for scene in conversion.scenes()}.values())
    if scenes and all(sum(box.size_area for box in x.boxes) > 0.9 * x.width * x.height for x in scenes):
        raise InputError(f"{labels[scenes[0].path]} and the other masks have no background. It must be 0, or black.")
    others = {str(box.name) for box in conversion.boxes()} - classes.keys()
    conversion.note_some(list(others), "Values of the masks that are taken as background")
    for scene in scenes:
        scene.boxes = [box for box in scene.boxes if box.name in classes]
        for box in scene.boxes:
            box.name = classes[str(box.name)]
    conversion.settle_classes(list(classes.values()) if names else None)
    return conversion.finish()
