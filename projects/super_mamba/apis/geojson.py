"""A georeferenced image's detections as GeoJSON (RFC 7946)."""

import json
from pathlib import Path

import numpy as np

from ..media.georeference import Georeference
from ..media.rasters import Raster


def write_geojson(path: Path, raster: Raster, place: Georeference, corners: np.ndarray, records: list[dict]) -> None:
    """Write a polygon in WGS 84 for each box, with its entry of predictions.json as properties."""
    points = corners[:, [0, 1, 0, 3, 2, 3, 2, 1, 0, 1]].reshape(-1, 5, 2)
    rings = place.longitudes_latitudes(raster.stored_points(points))
    # A box on the antimeridian reaches a little past 180 degrees, and not the long way round the Earth.
    longitudes = np.unwrap(rings[..., 0], period=360)
    rings[..., 0] = longitudes - 360 * np.round(longitudes[:, :1] / 360)
    (x, y), (next_x, next_y) = ((rings[:, corner] - rings[:, 0]).T for corner in (1, 2))
    is_clockwise = x * next_y < y * next_x  # as in an image that is stored mirrored
    rings[is_clockwise] = rings[is_clockwise, ::-1]
    with path.open("w", encoding="ascii") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for index, (ring, record) in enumerate(zip(rings.round(8), records, strict=True)):
            geometry = dict(type="Polygon", coordinates=[ring.tolist()])
            file.write(", " * bool(index) + json.dumps(dict(type="Feature", geometry=geometry, properties=record)))
        file.write("]}")
