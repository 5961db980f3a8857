"""GeoJSON or GeoPackage layers over georeferenced images, as they are drawn in QGIS, in any coordinate system."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from ...console import tracked
from ...errors import InputError
from ...identity import class_name, folded
from ...media.georeference import Georeference, read_georeference, reprojected
from ...media.opening import open_raster
from ..conversion import Conversion
from ..scenes import POINT_SIZE, Box, Scene, bounds, box_around, outline_of
from ..source import IMAGES_ELSEWHERE, SourceFolder
from ..splits import find_splits
from ..table import column_names
from ..vector_layers import WGS_84, Layer, read_geojson, read_geopackage
from .masks import DEFAULT_CLASS


class _Image(NamedTuple):
    scene: Scene
    place: Georeference
    turn: np.ndarray  # [3, 3], from stored pixels to those that a viewer shows
    footprint: Any  # a box of longitudes and latitudes


def _layers(source: SourceFolder) -> list[Layer]:
    files = [source.file] if source.file else source.with_suffix(".geojson", ".json", ".gpkg")
    layers = [x for file in files for x in (read_geopackage if file.suffix.lower() == ".gpkg" else read_geojson)(file)]
    if not layers:
        raise InputError(f"{source.path} has no GeoJSON or GeoPackage layer.")
    source.use(layer.file for layer in layers)
    return layers


def _images(source: SourceFolder) -> Iterator[_Image]:
    for path in tracked(source.images(), "Placing images"):
        if (place := read_georeference(path)) is None:
            source.skip([path], "an image with no place on the map")
            continue
        raster = open_raster(path)
        origin, right, down = raster.stored_points(np.array([[0.0, 0], [1, 0], [0, 1]]))
        turn = np.linalg.inv(np.vstack([np.column_stack([right - origin, down - origin, origin]), [0, 0, 1]]))
        grid = np.mgrid[0:1:5j, 0:1:5j].reshape(2, -1).T * (raster.width, raster.height)
        degrees = place.longitudes_latitudes(raster.stored_points(grid))
        (west, south), (east, north) = degrees.min(0), degrees.max(0)
        if east - west > 180 or max(-west, east) > 180:  # across the antimeridian
            west, east = -360, 360
        yield _Image(Scene(path, raster.width, raster.height), place, turn, shapely.box(west, south, east, north))


def _class_field(layer: Layer, given: str | None) -> str | None:
    fields = {key: None for feature in layer.features for key in feature.properties}
    by_name = {"".join(filter(str.isalnum, folded(key))): key for key in fields}
    if given is None:
        return next((by_name[name] for name in column_names("class") if name in by_name), None)
    found = next((key for key in fields if folded(key) == folded(given)), None)
    if found is None and layer.features:
        raise InputError(f"The layer {layer.name} of {layer.file} has no field {given}, but {', '.join(fields)}.")
    return found


def _boxes(geometry: Any, name: str, point_size: float) -> list[Box]:
    """Turn a geometry in pixels into one box for all its polygons, or one for each point."""
    if geometry.geom_type.endswith("Point"):
        return [
            Box(box_around(x, y, point_size, point_size), name) for x, y in shapely.get_coordinates(geometry).tolist()
        ]
    rings = shapely.get_exterior_ring(shapely.get_parts(geometry))
    polygons = [shapely.get_coordinates(ring)[:-1].round(2).ravel().tolist() for ring in rings if not ring.is_empty]
    corners = bounds([value for polygon in polygons for value in polygon])
    is_upright = len(polygons) == 1 and sorted(polygons[0]) == sorted(outline_of(corners))
    return [Box(corners, name, polygons=None if is_upright else polygons)]


def _add_layer(
    conversion: Conversion, layer: Layer, images: list[_Image], tree: Any, names: list[Any], point_size: float
) -> set[Path]:
    """Add a layer's features to the images that they lie on, and give those images. `tree` has their footprints."""
    geometries = np.array([feature.geometry for feature in layer.features], object)
    is_usable = np.isin(shapely.get_type_id(geometries), [0, 3, 4, 6]) & ~shapely.is_empty(geometries)
    geometries[~is_usable] = None
    by_image = defaultdict(list)
    reached = set()
    labelled = set()
    try:
        if is_usable.any():
            on_earth = shapely.transform(geometries, lambda points: reprojected(points, layer.crs, WGS_84))
            for index, image in tree.query(on_earth).T.tolist():
                by_image[image].append(index)
        for image, indices in by_image.items():
            scene, place, turn, _ = images[image]
            stored = place.pixels(shapely.get_coordinates(geometries[indices]), layer.crs)
            shapes = shapely.set_coordinates(
                shapely.force_2d(geometries[indices]), stored @ turn[:2, :2].T + turn[:2, 2]
            )
            is_inside = shapely.intersects(shapely.convex_hull(shapes), shapely.box(0, 0, scene.width, scene.height))
            for index, shape in zip(np.compress(is_inside, indices).tolist(), shapes[is_inside], strict=True):
                reached.add(index)
                labelled.add(scene.path)
                with conversion.dropping_bad_row(layer.features[index].where):
                    for box in _boxes(shape, class_name(names[index]), point_size):
                        conversion.add_box(scene, box, layer.features[index].where)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(
            f"The coordinates of {layer.file} do not fit its coordinate system, {layer.crs}: {error}."
        ) from error
    for index, feature in enumerate(layer.features):
        if index not in reached:
            reason = "it lies on none of the images" if is_usable[index] else "it is no polygon or point, or is curved"
            conversion.dropped.append(f"{feature.where}: {reason}")
    return labelled


def read_geo(source: SourceFolder, class_field: str | None = None, point_size: float | None = None) -> Conversion:
    """A file with an image's name labels that image, and any other labels each image that its features lie on.

    Args:
        class_field: The attribute that holds the class. By default it is one with a usual name. Where there is none,
            each of several layers is a class.
        point_size: The side of the box around a point, in pixels.
    """
    layers = _layers(source)
    source.take_in_surroundings()
    images = list(_images(source))
    if not images:
        raise InputError(f"{source.root} has no georeferenced image, such as a GeoTIFF. {IMAGES_ELSEWHERE}")
    by_name = defaultdict(list)
    for image in images:
        for name in {image.scene.path.stem, image.scene.path.name}:
            by_name[folded(name)].append(image)
    everywhere = shapely.STRtree([image.footprint for image in images])
    own_names = {
        layer.name for layer in layers if folded(layer.name) not in by_name and not source.split_of(layer.file)
    }
    conversion = Conversion(source)
    label_files: dict[Path, Path | None] = {}
    stated: dict[str, list[Path]] = defaultdict(list)
    for layer in tracked(layers, "Reading"):
        field = _class_field(layer, class_field)
        default = layer.name if layer.name in own_names and len(own_names) > 1 else DEFAULT_CLASS
        names = [feature.properties.get(field) if field else default for feature in layer.features]
        if not field and layer.features:
            conversion.notes.append(f"With no field for a class, objects are {default!r}. --class-field names one.")
        named = by_name.get(folded(layer.file.stem), [])
        tree = shapely.STRtree([image.footprint for image in named]) if named else everywhere
        labelled = _add_layer(conversion, layer, named or images, tree, names, point_size or POINT_SIZE)
        labelled |= {image.scene.path for image in named if len(named) == 1}
        label_files |= dict.fromkeys(sorted(labelled), layer.file)
        if split := source.split_of(layer.file):
            stated[split.split] += sorted(labelled)
    conversion.notes = list(dict.fromkeys(conversion.notes))
    scenes = {image.scene.path: image.scene for image in images}
    conversion.read_splits(find_splits(source, label_files, stated), scenes.__getitem__)
    conversion.settle_classes()
    return conversion.finish()
