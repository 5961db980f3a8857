"""Where an image lies on the Earth, by its own tags or by the files beside it."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from .opening import gdal_driver
from .side_files import side_file


class Georeference(NamedTuple):
    path: Path
    to_map: Any  # an affine transform, or ground control points
    crs: Any

    def longitudes_latitudes(self, points: np.ndarray) -> np.ndarray:
        """Turn points [..., 2] of x and y in the stored pixels into degrees in WGS 84."""
        import rasterio.transform
        import rasterio.warp

        if not points.size:
            return points
        columns, rows = points.reshape(-1, 2).T
        try:
            with rasterio.Env():
                on_map = rasterio.transform.xy(self.to_map, rows, columns, offset="ul")
                degrees = np.column_stack(rasterio.warp.transform(self.crs, "EPSG:4326", *on_map))
            if not (np.abs(degrees) <= (360, 90)).all():
                raise ValueError("its coordinates lie outside its coordinate system")
        except Exception as error:  # PROJ's errors have no public base class
            raise InputError(f"{self.path} gives no GeoJSON: {error}.") from error
        return degrees.reshape(points.shape)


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
