"""A TIFF is read as it looks, or refused by name."""

import http.server
import threading

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image, ImageOps

from geotiffs import PLACE, write_geotiff
from super_mamba.errors import InputError
from super_mamba.media import tiff
from super_mamba.media.frames import read_frames
from super_mamba.media.georeference import read_georeference
from super_mamba.media.opening import open_raster, read_header
from super_mamba.media.preprocessing import Preprocessing
from super_mamba.media.sources import Input

GREY = np.random.default_rng(0).integers(256, size=(32, 48), dtype=np.uint8)
COUNTS = GREY.astype(np.uint16) * 4 + 7000
COLOUR = np.dstack([GREY, GREY[::-1], GREY // 2])


@pytest.fixture(params=["whole", "by window"])
def path(request, tmp_path, monkeypatch):
    if request.param == "by window":
        monkeypatch.setattr(tiff, "_SMALL_PIXELS", 0)
    return tmp_path / "x.tif"


def frames_of(path, bands=1):
    return [frame.view.whole() for frame in read_frames(Input(path), Preprocessing(bands))]


def assert_shows(path, expected, tolerance=0):
    expected = np.atleast_3d(expected)
    settings = Preprocessing(expected.shape[2])
    np.testing.assert_allclose(settings.read(path), settings.conformed(expected, "x").astype(int), atol=tolerance)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_is_applied_as_pillow_applies_it_to_a_photo(path, orientation):
    tifffile.imwrite(path, GREY, extratags=[(274, "H", 1, orientation)], rowsperstrip=8)
    photo = Image.fromarray(GREY)
    photo.getexif()[274] = orientation
    expected = np.array(ImageOps.exif_transpose(photo))
    assert_shows(path, expected)
    assert read_header(path)[:2] == expected.shape[::-1]
    raster = open_raster(path)
    assert np.array_equal(raster.read((3, 5, 20, 9))[..., 0], expected[5:9, 3:20])
    x, y = raster.stored_points(np.array([3.5, 5.5])).astype(int)
    assert GREY[y, x] == expected[5, 3]


@pytest.mark.parametrize("preview", [dict(subfiletype=1), dict(subfiletype=1, subifds=1), {}])
def test_a_preview_that_comes_first_is_passed_over(path, preview):
    with tifffile.TiffWriter(path) as file:
        file.write(COLOUR[::4, ::4], metadata=None, **preview)
        file.write(COUNTS, metadata=None)
    assert_shows(path, COUNTS)


@pytest.mark.parametrize("dtype", ["uint16", "int16", "float32"])
def test_min_is_white(path, dtype):
    tifffile.imwrite(path, (16_383 - COUNTS).astype(dtype), photometric="miniswhite")
    assert_shows(path, COUNTS, 1)


@pytest.mark.parametrize("mode", ["1", "CMYK", "YCbCr"])
def test_other_colour_spaces(path, mode):
    image = Image.fromarray(COLOUR).convert(mode)
    image.save(path)
    assert_shows(path, np.array(image.convert("RGB")), 3)


def test_four_bits_fill_the_range(path):
    write_geotiff(path, GREY // 16, nbits=4)
    assert_shows(path, GREY // 16 * 17)


def test_jpeg_2000_and_a_file_with_the_wrong_suffix(tmp_path):
    settings = dict(dtype="uint16", quality=100, reversible="yes", **PLACE)
    with rasterio.open(tmp_path / "x.jp2", "w", "JP2OpenJPEG", 48, 32, 1, **settings) as file:
        file.write(COUNTS, 1)
    tifffile.imwrite(tmp_path / "tiff.png", COUNTS)
    for name in "x.jp2", "tiff.png":
        assert_shows(tmp_path / name, COUNTS)
    assert read_georeference(tmp_path / "x.jp2").crs == PLACE["crs"]


PAGES = np.stack([GREY + index for index in range(6)])


@pytest.mark.parametrize(
    ("pages", "settings", "bands", "expected"),
    [
        (PAGES[:3], dict(imagej=True, metadata=dict(axes="TYX")), 3, [[0] * 3, [1] * 3, [2] * 3]),
        (PAGES[:3], dict(imagej=True, metadata=dict(axes="CYX")), 3, [[0, 1, 2]]),
        (PAGES.reshape(2, 3, 32, 48), dict(imagej=True, metadata=dict(axes="TCYX")), 3, [[0, 1, 2], [3, 4, 5]]),
        (PAGES[:3], dict(photometric="minisblack", metadata=None), 1, [[0], [1], [2]]),
        (PAGES[:3], dict(photometric="minisblack", metadata=None), 3, [[0, 1, 2]]),
    ],
)
def test_pages_are_frames_or_bands(path, pages, settings, bands, expected):
    tifffile.imwrite(path, pages, **settings)
    assert [(frame[0, 0] - GREY[0, 0]).tolist() for frame in frames_of(path, bands)] == expected


def test_an_animated_png_gives_each_frame(tmp_path):
    first, *others = map(Image.fromarray, PAGES[:3])
    first.save(tmp_path / "x.png", save_all=True, append_images=others)
    assert np.array_equal(np.array(frames_of(tmp_path / "x.png"))[..., 0], PAGES[:3])
    with pytest.raises(InputError, match="holds 3 frames"):
        read_header(tmp_path / "x.png")


def test_what_cannot_be_shown_is_refused(tmp_path):
    planes = dict(photometric="ycbcr", planarconfig="separate", subsampling=(1, 1), compression="jpeg")
    tifffile.imwrite(tmp_path / "planes.tif", PAGES[:3], **planes)
    tifffile.imwrite(tmp_path / "complex.tif", GREY.astype(np.complex64))
    for pixels in GREY, GREY.T:
        tifffile.imwrite(tmp_path / "album.tif", pixels, append=True)
    for pixels in PAGES:
        tifffile.imwrite(tmp_path / "cut.tif", pixels, append=True, metadata=None)
    (tmp_path / "cut.tif").write_bytes((tmp_path / "cut.tif").read_bytes()[:5000])
    for name, cause in dict(planes="YCBCR", complex="real numbers", album="different sizes", cut="cut off").items():
        with pytest.raises(InputError, match=f"{name}.tif.*{cause}"):
            frames_of(tmp_path / f"{name}.tif")


@pytest.mark.parametrize("form", ["float alpha", "mask file", "metadata file"])
def test_masks(path, form):
    padded = np.pad(COUNTS, [(0, 0), (0, 48)], constant_values=7001)  # which no stretch would know for a border
    if form == "float alpha":
        tifffile.imwrite(path, np.dstack([padded, 255 * (padded != 7001)]).astype(np.float32), planarconfig="contig")
    elif form == "mask file":
        with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=False):
            write_geotiff(path, padded, mask=padded != 7001)
    else:
        tifffile.imwrite(path, padded)
        band = '<PAMRasterBand band="1"><NoDataValue>7001</NoDataValue></PAMRasterBand>'
        path.with_name("x.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    assert_shows(path, np.ma.masked_equal(padded, 7001))
    assert not Preprocessing(1).open(path).read((48, 0, 96, 32))[1]


@pytest.mark.parametrize(("name", "world"), [("x.tif", "x.tfw"), ("x.jpg", "x.jgw"), ("X.PNG", "X.PGW")])
def test_a_world_file_and_a_projection_place_an_image(tmp_path, name, world):
    Image.fromarray(GREY).save(path := tmp_path / name)
    assert read_georeference(path) is None
    (tmp_path / world).write_bytes(b"0.5\r\n0\r\n0\r\n-0.5\r\n500000.25\r\n-0.25\r\n")
    with pytest.raises(InputError, match="lacks a coordinate system"):
        read_georeference(path)
    path.with_suffix(".prj").write_text(rasterio.CRS.from_epsg(32631).to_wkt(version="WKT1_ESRI"))
    assert read_georeference(path).longitudes_latitudes(np.zeros((1, 2)))[0] == pytest.approx([3, 0], abs=1e-8)


def test_side_files_lead_to_no_host(tmp_path):
    requests = []

    class Recorder(http.server.BaseHTTPRequestHandler):
        def parse_request(self):
            requests.append(self.raw_requestline)

    with http.server.HTTPServer(("127.0.0.1", 0), Recorder) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"/vsicurl/http://127.0.0.1:{server.server_port}/x.tif"
        path = write_geotiff(tmp_path / "x.tif", GREY)
        pointer = f'<Metadata domain="OVERVIEWS"><MDI key="OVERVIEW_FILE">{address}</MDI></Metadata>'
        (tmp_path / "x.tif.aux.xml").write_text(f"<PAMDataset>{pointer}</PAMDataset>")
        assert_shows(path, GREY)
        assert read_georeference(path)
        source = f"<SimpleSource><SourceFilename>{address}</SourceFilename></SimpleSource>"
        band = f'<VRTRasterBand dataType="Byte" band="1">{source}</VRTRasterBand>'
        (tmp_path / "x.tif.msk").write_text(f'<VRTDataset rasterXSize="48" rasterYSize="32">{band}</VRTDataset>')
        with pytest.raises(InputError, match=r"x\.tif\.msk"):
            open_raster(path)
        server.shutdown()
    assert requests == []
