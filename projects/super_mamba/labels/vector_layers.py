"""Reading the layers of GeoJSON and GeoPackage files."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import shapely
from shapely.errors import ShapelyError

from ..errors import InputError
from .text import read_json

WGS_84 = "EPSG:4326"
_ENVELOPE_BYTES = 0, 32, 48, 48, 64


class Feature(NamedTuple):
    where: str
    geometry: Any  # shapely's, or None where it cannot be read
    properties: dict


class Layer(NamedTuple):
    file: Path
    name: str
    crs: Any
    features: list[Feature]


def _crs(file: Path, authority: str, code: Any, text: str = "") -> Any:
    """Make a coordinate system from a code or from WKT. GDAL's general parser would also open files and URLs."""
    import rasterio
    from rasterio.crs import CRS

    try:
        with rasterio.Env():
            if authority.upper() in ("EPSG", "ESRI", "OGC", "IGNF") and str(code).isalnum():
                return CRS.from_authority(authority.upper(), code)
            return CRS.from_wkt(text)
    except ValueError as error:
        raise InputError(
            f"{file} has no known coordinate system. Save the layer with one, such as EPSG:4326."
        ) from error


def _geojson_geometry(content: Any) -> Any:
    try:
        return shapely.geometry.shape(content)
    except (AttributeError, LookupError, ShapelyError, TypeError, ValueError):
        return None


def read_geojson(file: Path) -> list[Layer]:
    """Give the file's layer, or none if it is other JSON. QGIS names any system but WGS 84 in `crs`."""
    content = read_json(file)
    if not isinstance(content, dict) or content.get("type") not in ("FeatureCollection", "Feature"):
        return []
    try:
        name = content["crs"]["properties"].get("name", "") if content.get("crs") else WGS_84
        authority, *_, code = name.removeprefix("urn:ogc:def:crs:").split(":") if ":" in name else ("", "")
        entries = content["features"] if content["type"] == "FeatureCollection" else [content]
        features = [
            Feature(f"{file}, feature {number}", _geojson_geometry(x.get("geometry")), dict(x.get("properties") or {}))
            for number, x in enumerate(entries, 1)
        ]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file} is not usable GeoJSON: its `crs` or `features` have the wrong form.") from error
    return [Layer(file, file.stem, _crs(file, authority, code, name), features)]


def _geopackage_geometry(blob: Any) -> Any:
    """A geometry is a header, an envelope whose kind the header's flags give, and then WKB."""
    try:
        return shapely.from_wkb(blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 7] :])
    except (IndexError, NotImplementedError, ShapelyError, TypeError):
        return None


def read_geopackage(file: Path) -> list[Layer]:
    layers = []
    try:
        with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True)) as database:
            database.row_factory = sqlite3.Row
            tables = database.execute(
                "SELECT table_name, column_name, organization, organization_coordsys_id, definition "
                "FROM gpkg_geometry_columns JOIN gpkg_spatial_ref_sys USING (srs_id) ORDER BY table_name"
            )
            for table, column, *system in tables.fetchall():
                rows = map(dict, database.execute('SELECT * FROM "{}"'.format(table.replace('"', '""'))))
                features = [
                    Feature(f"{file}, {table}, feature {number}", _geopackage_geometry(row.pop(column, None)), row)
                    for number, row in enumerate(rows, 1)
                ]
                layers.append(Layer(file, table, _crs(file, *system), features))
    except sqlite3.Error as error:
        raise InputError(f"{file} cannot be read as a GeoPackage: {error}.") from error
    return layers
