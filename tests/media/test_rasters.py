"""An image is the same to a model whether it is an array, a file read whole, or a file read by window."""

import json

import numpy as np
import pytest
import tifffile
from rasterio import Affine
from rasterio.control import GroundControlPoint
from shapely import Polygon

from geotiffs import write_geotiff
from super_mamba.apis.sinks.geojson import write_geojson
from super_mamba.errors import InputError
from super_mamba.media import preprocessing, rasters
from super_mamba.media.gdal import GdalRaster
from super_mamba.media.georeference import read_georeference
from super_mamba.media.opening import open_raster
from super_mamba.media.preprocessing import Preprocessing
from super_mamba.structures import Instances

BLANK = np.zeros((64, 64), np.uint8)


@pytest.mark.parametrize(
    ("dtype", "bands", "options"),
    [
        ("uint8", 3, dict(compress="deflate")),
        ("uint8", 1, dict(photometric="miniswhite")),
        ("uint16", 1, dict(nodata=0)),
        ("uint16", 4, dict(interleave="band")),
        ("int16", 1, dict(nodata=-9999, tiled=False, endianness="big")),
        ("float32", 2, dict(nodata=float(np.finfo(np.float32).min))),
    ],
)
def test_every_route_gives_the_same_pixels(tmp_path, monkeypatch, dtype, bands, options):
    monkeypatch.setattr(rasters, "_SAMPLES", 1000)
    monkeypatch.setattr(rasters, "_CHUNK_VALUES", 10_000)
    ramp = np.linspace(20, 200 if dtype == "uint8" else 400, 300)[
        :, None
    ]  # a window's own stretch would differ from the scene's
    pixels = (np.random.default_rng(0).uniform(0, 50, (200, 300, bands)) + ramp).astype(dtype)
    if "nodata" in options:
        pixels[:, :100] = options["nodata"]
    path, settings = write_geotiff(tmp_path / "a [1]?#!.TIF", pixels, **options), Preprocessing(bands)
    array = np.ma.masked_equal(pixels, options["nodata"]) if "nodata" in options else pixels
    expected = settings.conformed(~array if "photometric" in options else array, "array")
    view = settings.open(path)
    assert isinstance(view.raster, GdalRaster)
    assert np.array_equal(view.read((170, 30, 290, 140))[0], expected[30:140, 170:290])
    assert view.read((0, 0, 100, 200))[1] == ("nodata" not in options)
    monkeypatch.setattr(tifffile.TiffPage, "is_geotiff", False)  # so that it is decoded whole
    assert not isinstance(settings.open(path).raster, GdalRaster)
    assert np.array_equal(settings.read(path), expected)


@pytest.mark.parametrize("dtype", ["u2", ">u2", "i2", "f2", "i4"])
def test_the_stretch_is_the_documented_formula(dtype):
    values = np.random.default_rng(0).integers(100, 2000, (40, 50))
    low, median, high = np.percentile(values, [1, 50, 99])
    expected = 114 + 48 * np.arcsinh(4 * (values - median) / (high - low))
    np.testing.assert_allclose(Preprocessing(1).conformed(values.astype(dtype), "x")[..., 0], expected, atol=0.501)


def test_a_palette_is_applied_by_window(tmp_path):
    path = write_geotiff(tmp_path / "x.tif", BLANK + 1, palette={0: (0, 0, 0), 1: (200, 100, 50)})
    assert Preprocessing(3).read(path)[5, 5].tolist() == [200, 100, 50]


@pytest.mark.parametrize("form", ["nodata", "mask", "alpha"])
def test_no_data_stays_out_of_the_stretch(tmp_path, form):
    data = np.random.default_rng(0).integers(7000, 7100, (100, 60), np.uint16)
    pixels = np.pad(data, [(0, 0), (0, 200)])
    options = dict(nodata=dict(nodata=0), mask=dict(mask=pixels > 0), alpha={})[form]
    stored = np.dstack([pixels, np.uint16(65535) * (pixels > 0)]) if form == "alpha" else pixels
    image = Preprocessing(1).read(write_geotiff(tmp_path / "x.tif", stored, **options))
    assert np.array_equal(image[:, :60], Preprocessing(1).conformed(data, "data"))
    assert np.unique(image[:, 60:]).tolist() == [114]


def test_bad_tiffs_are_refused_before_they_are_decoded(tmp_path):
    whole = write_geotiff(tmp_path / "whole.tif", np.ones((300, 300), np.uint8)).read_bytes()
    (tmp_path / "cut.tif").write_bytes(whole[:50_000])
    (tmp_path / "virtual.tif").write_text('<VRTDataset rasterXSize="9" rasterYSize="9"/>')
    tifffile.imwrite(
        tmp_path / "vast.tif", (b"" for _ in range(400)), shape=(80_000,) * 2, dtype="u1", tile=(4096,) * 2
    )
    for name, cause in {
        "cut.tif": "cut off",
        "virtual.tif": "not JPEG, PNG, TIFF",
        "vast.tif": "limit is 5,000,000,000",
    }.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            open_raster(tmp_path / name)


def test_the_picture_of_a_large_image_shrinks(monkeypatch):
    monkeypatch.setattr(preprocessing, "MAX_PICTURE_PIXELS", 600 * 300)
    pixels = np.random.default_rng(0).integers(256, size=(300, 600), dtype=np.uint8)
    view = preprocessing.View(Preprocessing(1), rasters.ArrayRaster(pixels.repeat(4, 0).repeat(4, 1)))
    assert np.array_equal(view.picture(), np.dstack([pixels] * 3))


CORNERS = [GroundControlPoint(row, column, 10 + column / 100, 50 - row / 100) for row in (0, 64) for column in (0, 64)]


@pytest.mark.parametrize(
    ("place", "bounds"),
    [
        # 10 m by 20 m. A degree is 111,319 m along the equator and 110,574 m across it; UTM scales by 0.9996.
        ({}, (3, -20 / 110_574 / 0.9996, 3 + 10 / 111_319 / 0.9996, 0)),
        (dict(crs="EPSG:4326", transform=Affine(0.01, 0, 10, 0, 0.01, 50)), (10, 50, 10.2, 50.4)),
        (dict(crs="EPSG:4326", transform=None, gcps=CORNERS), (10, 49.6, 10.2, 50)),
        (
            dict(crs="EPSG:3857", transform=Affine(1113.194908, 0, 179.9 * 111319.4908, 0, -1.113194908, 0)),
            (179.9, -4e-4, 180.1, 0),
        ),
    ],
)
def test_geojson_is_in_wgs_84_and_anticlockwise(tmp_path, place, bounds):
    raster = open_raster(write_geotiff(tmp_path / "x.tif", BLANK, **place))
    on_map = read_georeference(raster.name)
    write_geojson(
        path := tmp_path / "x.geojson", raster, on_map, Instances.of([0, 0, 20, 40], [0]).polygons, [dict(score=1)]
    )
    (feature,) = json.loads(path.read_text())["features"]
    polygon = Polygon(*feature["geometry"]["coordinates"])
    assert polygon.bounds == pytest.approx(bounds, abs=1e-6)
    assert polygon.exterior.is_ccw
    write_geojson(path, raster, on_map, np.empty((0, 4, 2)), [])
    assert json.loads(path.read_text()) == dict(type="FeatureCollection", features=[])
