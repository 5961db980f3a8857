"""Where an image lies on the Earth, by its own tags or by the files beside it."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from .opening import gdal_driver, has_image_suffix
from .side_files import side_file

# WGS 84's ellipsoid
EQUATOR_RADIUS = 6_378_137
SQUARED_ECCENTRICITY = 0.00669438


def steps_in_metres(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Give the short ways between points [..., 2] of longitude and latitude, as metres east and north."""
    steps = np.radians((end - start + 180) % 360 - 180)
    latitude = np.radians(start[..., 1] + end[..., 1]) / 2
    flattening = 1 - SQUARED_ECCENTRICITY * np.sin(latitude) ** 2
    radii = np.stack([np.cos(latitude), (1 - SQUARED_ECCENTRICITY) / flattening], -1)
    return steps * radii * (EQUATOR_RADIUS / np.sqrt(flattening))[..., None]


class Georeference(NamedTuple):
    path: Path
    to_map: Any  # an affine transform, or ground control points
    crs: Any

    def longitudes_latitudes(self, points: np.ndarray) -> np.ndarray:
        """Turn points [..., 2] of x and y in the stored pixels into degrees in WGS 84."""
        import rasterio.transform

        if not points.size:
            return points
        columns, rows = points.reshape(-1, 2).T
        try:
            with rasterio.Env():
                on_map = rasterio.transform.xy(self.to_map, rows, columns, offset="ul")
            degrees = reprojected(np.column_stack(on_map), self.crs, "EPSG:4326")
            if not (np.abs(degrees) <= (360, 90)).all():
                raise ValueError("its coordinates lie outside its coordinate system")
        except Exception as error:  # GDAL's errors have no public base class
            raise InputError(f"{self.path} gives no GeoJSON: {error}.") from error
        return degrees.reshape(points.shape)

    def pixels(self, points: np.ndarray, crs: Any) -> np.ndarray:
        """Turn points [count, 2] of another coordinate system into x and y in the stored pixels."""
        import rasterio.transform

        x, y = reprojected(points, crs, self.crs).T
        with rasterio.Env():
            return np.column_stack(rasterio.transform.rowcol(self.to_map, x, y, op=float)[::-1])


def reprojected(points: np.ndarray, source_crs: Any, crs: Any) -> np.ndarray:
    """Move points [count, 2], with east before north, between coordinate systems. A `ValueError` says why not."""
    import rasterio.warp

    try:
        with rasterio.Env():
            return np.column_stack(rasterio.warp.transform(source_crs, crs, *points.T))
    except Exception as error:  # PROJ's errors have no public base class
        raise ValueError(str(error)) from error


def read_georeference(path: Path) -> Georeference | None:
    """Give None for an image that is not placed on a map. One that is placed only in part is an `InputError`."""
    driver = gdal_driver(path)
    can_hold_its_place = driver in ("GTiff", "JP2OpenJPEG")
    if not driver or not (can_hold_its_place or side_file(path, "world") or side_file(path, "metadata")):
        return None
    from rasterio.crs import CRS  # only now, since rasterio is slow to import

    from .gdal import open_dataset, using_gdal

    with using_gdal(path, side_files=True), open_dataset(path.absolute(), driver) as file:
        points, points_crs = file.gcps
        to_map = points or (None if file.transform.is_identity else file.transform)
        crs = points_crs if points else file.crs
        has_model = bool(file.rpcs)
    if to_map is None and not crs and not has_model:
        return None
    if not crs and (projection := side_file(path, "projection")):  # GDAL reads no .prj beside these formats
        try:
            with using_gdal(path):
                crs = CRS.from_wkt(projection.read_text("utf-8-sig"))
        except InputError as error:
            raise InputError(
                f"{path} gives no GeoJSON: {projection.name} is not a coordinate system in WKT."
            ) from error
    if to_map is None or not crs or not (crs.is_geographic or crs.is_projected):
        lacking = "a transform or control points" if to_map is None else "a coordinate system, such as a .prj file"
        raise InputError(f"{path} gives no GeoJSON: it lacks {lacking}.")
    return Georeference(path, to_map, crs)


def pixel_size(path: Path, width: int, height: int) -> float | None:
    """Give the side in metres of a square with the area of an image's middle pixel, if its file tells."""
    with suppress(InputError):  # `predict` names a place that is incomplete, when it comes to write GeoJSON
        if has_image_suffix(path) and (place := read_georeference(path)):
            corners = place.longitudes_latitudes(np.array([[0.0, 0], [1, 0], [0, 1]]) + np.array([width, height]) / 2)
            return float(abs(np.linalg.det(steps_in_metres(corners[0], corners[1:]))) ** 0.5) or None
    return None
