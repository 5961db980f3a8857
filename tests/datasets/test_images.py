import numpy as np
import pytest
from PIL import Image

from super_mamba.datasets.images import conform_array, read_header, read_image
from super_mamba.errors import InputError

GREY = np.arange(240, dtype=np.uint8).reshape(12, 20)


@pytest.mark.parametrize("mode", ["L", "LA", "P", "RGB", "RGBA"])
@pytest.mark.parametrize("bands", [1, 3])
def test_every_8_bit_form_gives_the_same_pixels(tmp_path, mode, bands):
    Image.fromarray(GREY).convert(mode).save(path := tmp_path / "热像.png")
    assert np.array_equal(read_image(path, bands), np.dstack([GREY] * bands))
    assert np.array_equal(conform_array(GREY, bands), read_image(path, bands))


def test_exif_rotation_is_applied_as_viewers_do(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(GREY).save(path := tmp_path / "turned.png", exif=exif)
    assert read_header(path) == (12, 20, 1)
    assert np.array_equal(read_image(path, 1)[..., 0], np.rot90(GREY, -1))


def test_files_that_would_be_misread_are_refused(tmp_path):
    Image.fromarray(GREY.astype(np.uint16) + 7700).save(tmp_path / "deep.png")
    Image.new("1", (8000, 7000)).save(tmp_path / "huge.png")
    Image.effect_noise((200, 200), 50).save(tmp_path / "cut.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "cut.jpg").read_bytes()[:5000])
    for name, cause in {"deep.png": "8 bits", "huge.png": "limit", "cut.jpg": "truncated", "no.jpg": "No such"}.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            read_image(tmp_path / name, 1)
