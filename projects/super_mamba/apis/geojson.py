"""A GeoTIFF's detections as GeoJSON (RFC 7946)."""

from pathlib import Path

import numpy as np

from ..datasets.rasters import Raster
from ..files import writing_json_list


def write_geojson(path: Path, raster: Raster, corners: np.ndarray, records: list[dict]) -> None:
    """A polygon in WGS 84 for each box, with its entry of predictions.json as properties."""
    rings = raster.longitudes_latitudes(corners[:, [0, 1, 0, 3, 2, 3, 2, 1, 0, 1]].reshape(-1, 5, 2))
    # A box on the antimeridian reaches a little past 180 degrees, and not the long way round the Earth.
    longitudes = np.unwrap(rings[..., 0], period=360)
    rings[..., 0] = longitudes - 360 * np.round(longitudes[:, :1] / 360)
    (x, y), (next_x, next_y) = ((rings[:, corner] - rings[:, 0]).T for corner in (1, 2))
    is_clockwise = x * next_y < y * next_x  # as in an image that is stored mirrored
    rings[is_clockwise] = rings[is_clockwise, ::-1]
    with writing_json_list(path, b'{"type": "FeatureCollection", "features": ', b"}") as add:
        for ring, record in zip(rings.round(8), records, strict=True):
            add([dict(type="Feature", geometry=dict(type="Polygon", coordinates=[ring.tolist()]), properties=record)])
