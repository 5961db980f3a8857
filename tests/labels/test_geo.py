"""Layers that are drawn over georeferenced images."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.warp

from geotiffs import PLACE, write_geotiff
from label_files import boxes_of, converted, write
from super_mamba.apis.convert import convert
from super_mamba.errors import InputError
from super_mamba.media.georeference import pixel_size

# GDAL 3.12 wrote it: the layers "boats" in EPSG:3857 and "cars" in EPSG:4326, over `PLACE`.
GEOPACKAGE = Path(__file__).parents[1] / "fixtures/layers.gpkg"


def on_map(pixels, crs):
    x, y = zip(*(PLACE["transform"] @ point for point in pixels), strict=True)
    return np.column_stack(rasterio.warp.transform(PLACE["crs"], crs, x, y)).tolist()


def rectangle(left, top, right, bottom, crs="EPSG:4326", **properties):
    ring = on_map([(left, top), (right, top), (right, bottom), (left, bottom), (left, top)], crs)
    return dict(type="Feature", properties=properties, geometry=dict(type="MultiPolygon", coordinates=[[ring]]))


def layer(*features, crs=None):
    named = dict(crs=dict(type="name", properties=dict(name=crs))) if crs else {}
    return dict(type="FeatureCollection", features=list(features), **named)


def scene(path, left=0, shape=(100, 200)):
    path.parent.mkdir(exist_ok=True)
    pixels = np.random.default_rng(left).integers(1, 5000, (*shape, 5), np.uint16)
    write_geotiff(path, pixels, transform=PLACE["transform"] @ rasterio.Affine.translation(left, 0))
    return pixels


@pytest.mark.parametrize(
    ("crs", "name"),
    [("EPSG:4326", None), ("EPSG:4326", "urn:ogc:def:crs:OGC:1.3:CRS84"), ("EPSG:4326", "EPSG:4326"),
     ("EPSG:3857", "urn:ogc:def:crs:EPSG::3857"), ("EPSG:32632", "urn:ogc:def:crs:EPSG::32632")],
)  # fmt: skip
def test_features_in_any_system_land_on_their_pixels(tmp_path, crs, name):
    scene(tmp_path / "a.tif")
    point = dict(
        type="Feature",
        properties=dict(Class="buoy"),
        geometry=dict(type="Point", coordinates=on_map([(100, 50)], crs)[0]),
    )
    line = dict(point, geometry=dict(type="LineString", coordinates=on_map([(1, 1), (9, 9)], crs)))
    features = rectangle(10, 20, 40, 30, crs, Class="ship"), point, line, rectangle(900, 0, 910, 9, crs, Class="ship")
    conversion = converted(
        "geo", write(tmp_path, {"drawn.geojson": layer(*features, rectangle(1, 1, 5, 5, crs, Class=None), crs=name)})
    )
    boxes = [(name, tuple(np.round(corners, 2))) for name, corners in boxes_of(conversion.scenes())]
    assert boxes == [("ship", (10, 20, 40, 30)), ("buoy", (94, 44, 106, 56))]
    assert [reason.partition("feature ")[2][:12] for reason in sorted(conversion.dropped)] == [
        "3: it is no ",
        "4: it lies o",
        "5: a class h",
    ]


def test_each_layer_of_a_geopackage_is_a_class_on_every_image_under_it(tmp_path):
    scene(tmp_path / "tiles/a.tif")
    scene(tmp_path / "tiles/b.tif", left=200)
    scene(tmp_path / "tiles/far.tif", left=5000)
    conversion = converted("geo", Path(shutil.copy(GEOPACKAGE, tmp_path)), images=[tmp_path / "tiles"])
    assert {x.path.name: boxes_of([x]) for x in conversion.scenes()} == {
        "a.tif": [("boats", (190, 10, 200, 30)), ("cars", (10, 20, 40, 30))],
        "b.tif": [("boats", (0, 10, 20, 30))],
    }


def test_one_scene_is_cut_into_geotiffs_for_train_and_val(tmp_path):
    pixels = scene(tmp_path / "in/a.tif", shape=(200, 300))
    features = [rectangle(x + 10, y + 10, x + 30, y + 20, kind="ship") for x in (0, 100, 200) for y in (0, 100)]
    source = write(tmp_path / "in", {"a.geojson": layer(*features)})
    conversion = convert("geo", source, tmp_path / "out", patches=dict(size=128), class_field="KIND")
    assert set(conversion.splits) == {"train", "val"}
    assert boxes_of(conversion.scenes()) == [("ship", (10, 10, 30, 20))] * 6
    last = tmp_path / "out/train/a__128__200___100.tif"
    with rasterio.open(last) as file:
        assert np.array_equal(file.read().transpose(1, 2, 0), pixels[100:, 200:])
        assert file.transform @ (0, 0) == PLACE["transform"] @ (200, 100)
    assert pixel_size(last, 100, 100) == pytest.approx(0.5 / 0.9996, 1e-4)  # UTM's scale on its central meridian


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.geojson": layer(rectangle(1, 1, 9, 9, "EPSG:32631"))}, "do not fit its coordinate system|lies on none"),
        ({"a.geojson": layer(rectangle(1, 1, 9, 9), crs="/etc/some.prj")}, "no known coordinate system"),
        ({"a.geojson": dict(type="FeatureCollection", features=7)}, "not usable GeoJSON"),
        ({"a.gpkg": "not a database" * 20}, "cannot be read as a GeoPackage"),
        ({"a.json": {}}, "has no GeoJSON"),
    ],
)
def test_a_bad_layer_is_named(tmp_path, files, message):
    scene(tmp_path / "a.tif")
    with pytest.raises(InputError, match=message):
        converted("geo", write(tmp_path, files))
