import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from super_mamba.datasets.profile import check_images
from super_mamba.errors import InputError
from super_mamba.labels.scenes import Scene, Split
from super_mamba.media.opening import open_raster, read_header
from super_mamba.media.preprocessing import Preprocessing

GREY = np.arange(240, dtype=np.uint8).reshape(12, 20)


def read_pixels(path):
    raster = open_raster(path)
    return raster.read((0, 0, raster.width, raster.height))


def bands_of(*paths):
    return check_images(Split(paths[0], [Scene(path, 20, 12) for path in paths], {}, {}))


@pytest.mark.parametrize(
    "name", ["L.png", "LA.png", "P.png", "RGB.png", "RGBA.png", "L.tif", "P.tif", "RGBA.TIFF", "L.bmp"]
)
@pytest.mark.parametrize("bands", [1, 3])
def test_every_8_bit_form_gives_the_same_pixels(tmp_path, name, bands):
    Image.fromarray(GREY).convert(name.split(".")[0]).save(path := tmp_path / f"热像 {name}")
    assert np.array_equal(Preprocessing(bands).read(path), np.dstack([GREY] * bands))
    assert bands_of(path) in (1, 3)


@pytest.mark.parametrize("layout", ["contig", "separate", "pages"])
def test_multi_band_tiff(tmp_path, layout):
    pixels, path = np.random.default_rng(0).integers(9000, size=(12, 20, 6), dtype=np.uint16), tmp_path / "x.tif"
    stored = pixels if layout == "contig" else pixels.transpose(2, 0, 1)
    tifffile.imwrite(
        path,
        stored,
        photometric="minisblack",
        planarconfig=None if layout == "pages" else layout,
        compression="lzw",
        metadata=None,
    )
    assert read_header(path) == (20, 12, 6)
    assert np.array_equal(read_pixels(path), pixels)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_fourth_band_is_not_dropped_as_transparency(tmp_path, suffix):
    pixels = np.dstack([GREY, GREY // 2, GREY // 3, GREY[::-1]])
    Image.fromarray(pixels).save(path := tmp_path / f"x.{suffix}")  # flagged as alpha
    assert bands_of(path) == 4
    assert np.array_equal(Preprocessing(4).read(path), pixels)
    with pytest.raises(InputError, match="has 4 bands, and the model takes 3"):
        Preprocessing(3).read(path)
    Image.fromarray(GREY).save(tmp_path / "grey.png")
    with pytest.raises(InputError, match="differ in their bands"):
        bands_of(path, tmp_path / "grey.png")


@pytest.mark.parametrize("form", ["uint16.png", "colour.png", "uint16.tif", "float32.tif", "int16.tif"])
@pytest.mark.parametrize("noise", [0, 5])
def test_a_faint_target_is_plain_beside_hot_and_dead_pixels(tmp_path, form, noise):
    scene = np.random.default_rng(0).normal(7700, noise, (300, 400))
    scene[100:104, 200:204] += 60
    scene[5, 5], scene[9, 9] = 30000, np.nan if "float" in form else 0
    if form.endswith("png"):
        cv2.imwrite(str(tmp_path / form), np.dstack([scene.astype(np.uint16)] * (3 if "colour" in form else 1)))
    else:
        tifffile.imwrite(tmp_path / form, scene.astype(form.split(".")[0]))
    image = Preprocessing(1).read(tmp_path / form)[..., 0]
    assert image[100:104, 200:204].min() > max(np.median(image) + 80, np.percentile(image[150:], 99.9))


def test_a_pair_has_the_bands_of_both(tmp_path):
    Image.new("RGB", (20, 12), (1, 2, 3)).save(tmp_path / "colour.png")
    Image.fromarray(GREY).convert("RGB").save(tmp_path / "infrared.png")
    assert Preprocessing(4).read(tmp_path / "colour.png", tmp_path / "infrared.png")[0, 7].tolist() == [1, 2, 3, 7]


def test_exif_rotation_is_applied_as_viewers_do(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(GREY).save(path := tmp_path / "turned.png", exif=exif)
    assert read_header(path) == (12, 20, 1)
    assert np.array_equal(read_pixels(path)[..., 0], np.rot90(GREY, -1))


def test_pillows_own_limit_is_neither_changed_nor_applied(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    for name in "a.png", "a.jpg", "a.bmp", "a.webp", "a.pgm":
        Image.new("L", (30, 20)).save(tmp_path / name)
        assert read_pixels(tmp_path / name).shape[:2] == (20, 30)
    assert Image.MAX_IMAGE_PIXELS == 10


def test_files_that_cannot_be_read_whole_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("super_mamba.media.images.MAX_PIXELS", 100_000)
    Image.new("1", (800, 700)).save(tmp_path / "huge.png")
    for name in ("cut.jpg", "cut.tif"):
        Image.effect_noise((200, 200), 50).save(tmp_path / name)
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:5000])
    for name, cause in {
        "huge.png": "limit",
        "cut.jpg": "truncated",
        "cut.tif": "cannot be read",
        "no.jpg": "No such",
    }.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            read_pixels(tmp_path / name)
