"""Cutting scenes into patches on disk: DOTA's with MMRotate's windows and names, and maps into GeoTIFFs."""

from collections.abc import Callable, Sequence
from itertools import pairwise, product

import numpy as np
import shapely
from PIL import Image

from ..console import tracked
from ..errors import InputError
from ..media.georeference import read_georeference
from ..media.opening import open_raster
from ..media.preprocessing import Preprocessing
from ..media.rasters import TurnedRaster, Window, window_starts
from ..outputs import OutputFolder
from .conversion import Conversion
from .scenes import Box, Scene, clipped, outline_of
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


def _outlines(scene: Scene) -> shapely.STRtree:
    points = [
        np.reshape([x for part in box.polygons or [outline_of(box.corners)] for x in part], (-1, 2))
        for box in scene.boxes
    ]
    return shapely.STRtree(shapely.convex_hull(np.array(list(map(shapely.MultiPoint, points)), dtype=object)))


def _patch_boxes(scene: Scene, outlines: shapely.STRtree, window: Window, least_area: float) -> list[Box]:
    left, top, right, bottom = window
    frame = shapely.box(*window)
    boxes = []
    for index in np.sort(outlines.query(frame, "intersects")):
        box = scene.boxes[index]
        outline = outlines.geometries[index]
        x1, y1, x2, y2 = box.corners
        if corners := clipped((x1 - left, y1 - top, x2 - left, y2 - top), right - left, bottom - top):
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
    outlines = _outlines(scene)
    patches = []
    for left, top, side in windows(scene.width, scene.height, size, gap, scales):
        patch = Image.new("RGB", (side, side), PADDING)
        patch.paste(image, (-left, -top))
        path = out.path / split / f"{scene.path.stem}__{side}__{left}___{top}.png"
        with out.writing(path) as file:
            patch.save(file, "PNG", compress_level=1)
        boxes = _patch_boxes(scene, outlines, (left, top, left + side, top + side), least_area)
        patches.append(Scene(path, side, side, boxes, gsd=scene.gsd))
    return patches


def _cut_map(scene: Scene, out: OutputFolder, split: str, size: int, least_area: float) -> list[Scene]:
    """The patches do not overlap, so that some can be held out. Those with no data are left out."""
    from ..media.gdal import save_window

    raster = open_raster(scene.path)
    place = read_georeference(scene.path)
    if place is None or isinstance(place.to_map, list) or isinstance(raster, TurnedRaster):
        raise InputError(
            f"{scene.path} cannot be cut: it is stored turned, or placed by control points. Warp it first."
        )
    outlines = _outlines(scene)
    xs, ys = (
        np.linspace(0, side, -(-side // size) + 1).round().astype(int).tolist() for side in (scene.width, scene.height)
    )
    patches = []
    for (top, bottom), (left, right) in product(pairwise(ys), pairwise(xs)):
        window = left, top, right, bottom
        pixels = raster.read(window)
        boxes = _patch_boxes(scene, outlines, window, least_area)
        if boxes or np.ma.filled(pixels, 0).any():
            path = out.path / split / f"{scene.path.stem}__{size}__{left}___{top}.tif"
            with out.writing(path) as file:
                save_window(file, pixels, place.to_map, place.crs, left, top)
            patches.append(Scene(path, right - left, bottom - top, boxes))
    return patches


def _replace_scenes(conversion: Conversion, cut: Callable[[Scene, str], list[Scene]]) -> None:
    for scenes in conversion.splits.values():
        by_stem(scene.path for scene in scenes)  # patches are named by their scene's stem
    for split, scenes in conversion.splits.items():
        conversion.splits[split] = [patch for x in tracked(scenes, f"Cutting {split}") for patch in cut(x, split)]
        conversion.notes.append(f"Cut the {len(scenes)} scenes of {split} into patches; the table counts the patches.")


def cut_maps(conversion: Conversion, out: OutputFolder, size: int, least_area: float = 0.7) -> None:
    """Replace georeferenced scenes by GeoTIFFs of up to `size` pixels a side, with their bands and values."""
    _replace_scenes(conversion, lambda scene, split: _cut_map(scene, out, split, size, least_area))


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
    _replace_scenes(conversion, lambda scene, split: _cut_scene(scene, out, split, size, gap, scales, least_area))
