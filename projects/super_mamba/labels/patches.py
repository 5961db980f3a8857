"""Cutting scenes into patches on disk, with MMRotate's windows and names."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import shapely
from PIL import Image

from ..console import tracked
from ..errors import InputError
from ..media.preprocessing import Preprocessing
from ..media.rasters import window_starts
from ..outputs import OutputFolder
from .conversion import Conversion
from .scenes import Box, Scene, clipped
from .source import by_stem

PADDING = (124, 116, 104)  # RGB
LEAST_COVERAGE = 0.6  # of a window by the image
CUT = 2  # the difficult flag of an object that a patch's edge cuts


def windows(width: int, height: int, size: int, gap: int, scales: Sequence[float]) -> list[tuple[int, int, int]]:
    """Each window's left, top and side. A scale divides the side and the gap; patches are not resized."""
    found = []
    for side, overlap in ((int(size / scale), int(gap / scale)) for scale in scales):
        coverage = min(width, side) * min(height, side) / side**2
        corners = product(window_starts(width, side, side - overlap), window_starts(height, side, side - overlap))
        found += [(coverage, (left, top, side)) for left, top in corners]
    best = max(coverage for coverage, _ in found)
    return [
        window for coverage, window in found if coverage > (LEAST_COVERAGE if best > LEAST_COVERAGE else best - 0.01)
    ]


def _patch_boxes(scene: Scene, outlines: np.ndarray, window: tuple[int, int, int], least_area: float) -> list[Box]:
    left, top, side = window
    frame = shapely.box(left, top, left + side, top + side)
    boxes = []
    for index in np.flatnonzero(shapely.intersects(outlines, frame)):
        box = scene.boxes[index]
        outline = outlines[index]
        x1, y1, x2, y2 = box.corners
        if corners := clipped((x1 - left, y1 - top, x2 - left, y2 - top), side, side):
            inside = 1 if frame.covers(outline) else outline.intersection(frame).area / max(outline.area, 1e-6)
            polygons = [(np.reshape(each, (-1, 2)) - (left, top)).ravel().tolist() for each in box.polygons or []]
            ignored = box.ignored or inside < least_area
            difficult = CUT if inside < 1 else box.difficult
            boxes.append(Box(corners, box.name, ignored, difficult, polygons))
    return boxes


def _cut_scene(
    scene: Scene, out: OutputFolder, split: str, size: int, gap: int, scales: Sequence[float], least_area: float
) -> list[Scene]:
    image = Image.fromarray(Preprocessing(bands=3).read(scene.path))
    points = [shapely.MultiPoint(np.reshape(box.polygons or box.corners, (-1, 2))) for box in scene.boxes]
    outlines = shapely.convex_hull(np.array(points, dtype=object))
    patches = []
    for left, top, side in windows(scene.width, scene.height, size, gap, scales):
        patch = Image.new("RGB", (side, side), PADDING)
        patch.paste(image, (-left, -top))
        path = out.path / split / f"{scene.path.stem}__{side}__{left}___{top}.png"
        with out.writing(path) as file:
            patch.save(file, "PNG", compress_level=1)
        patches.append(Scene(path, side, side, _patch_boxes(scene, outlines, (left, top, side), least_area)))
    return patches


def cut_patches(
    conversion: Conversion,
    out: OutputFolder,
    size: int,
    gap: int = 200,
    scales: Sequence[float] = (1,),
    least_area: float = 0.7,
) -> None:
    """Replace scenes by patches in `out`/<split>/. An object with under `least_area` inside is ignored there."""
    if not 0 <= gap < size or any(int(size / scale) <= int(gap / scale) for scale in scales):
        raise InputError(f"The gap of {gap} must be from 0 to less than the patch size of {size}, at every scale.")
    for scenes in conversion.splits.values():
        by_stem(scene.path for scene in scenes)  # patches are named by their scene's stem
    for split, scenes in conversion.splits.items():
        cuts = (_cut_scene(x, out, split, size, gap, scales, least_area) for x in tracked(scenes, f"Cutting {split}"))
        conversion.splits[split] = [patch for patches in cuts for patch in patches]
        conversion.notes.append(f"Cut the {len(scenes)} scenes of {split} into patches; the table counts the patches.")
