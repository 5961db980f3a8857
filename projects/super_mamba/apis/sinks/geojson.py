"""A georeferenced image's detections as GeoJSON (RFC 7946)."""

import json
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...inference.predictor import Result
from ...media.georeference import Georeference, read_georeference, steps_in_metres
from ...media.rasters import Raster
from .base import Sink


class GeoJsonSink(Sink):
    """Writes <name>.geojson for each image that has a place on the map."""

    def add(self, result: Result) -> None:
        if result.frame.position:
            return
        raster = result.frame.view.raster
        try:
            if place := read_georeference(Path(raster.name)):
                with self.job.out.writing(self.job.out.path / f"{self.job.names[result.source]}.geojson") as scratch:
                    write_geojson(scratch, raster, place, result.detections.polygons, self.job.records(result))
        except InputError as error:
            self.job.notes.append(str(error))


def write_geojson(path: Path, raster: Raster, place: Georeference, polygons: np.ndarray, records: list[dict]) -> None:
    """Write each polygon of pixels in WGS 84, with its entry of predictions.json and its size as properties."""
    rings = place.longitudes_latitudes(raster.stored_points(polygons[:, [0, 1, 2, 3, 0]]))
    # A box on the antimeridian reaches a little past 180 degrees, and not the long way round the Earth.
    longitudes = np.unwrap(rings[..., 0], period=360)
    rings[..., 0] = longitudes - 360 * np.round(longitudes[:, :1] / 360)
    (x, y), (next_x, next_y) = ((rings[:, corner] - rings[:, 0]).T for corner in (1, 2))
    is_clockwise = x * next_y < y * next_x  # as in an image that is stored mirrored
    rings[is_clockwise] = rings[is_clockwise, ::-1]
    sides = np.linalg.norm(steps_in_metres(rings[:, :4], rings[:, 1:]), axis=2)
    sizes = np.sort((sides[:, :2] + sides[:, 2:]) / 2).round(3).tolist()
    with path.open("w", encoding="ascii") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for index, (ring, record, (width, length)) in enumerate(zip(rings.round(8), records, sizes, strict=True)):
            properties = dict(record, length_m=length, width_m=width)
            geometry = dict(type="Polygon", coordinates=[ring.tolist()])
            file.write(", " * bool(index) + json.dumps(dict(type="Feature", geometry=geometry, properties=properties)))
        file.write("]}")
