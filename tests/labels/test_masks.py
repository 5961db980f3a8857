"""`convert masks`."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from label_files import boxes_of, converted, write
from super_mamba.errors import InputError

FIRST = (10, 5, 30, 25)
SECOND = (30, 5, 50, 25)


def painted(*values, dtype=np.uint8):
    mask = np.zeros((50, 100, *np.shape(values[0])), dtype)
    for (left, top, right, bottom), value in zip((FIRST, SECOND), values, strict=False):
        mask[top:bottom, left:right] = value
    return mask


def boxes(folder, mask, name="masks/a.png", **options):
    write(folder, {"images/a.jpg": None})
    (folder / name).parent.mkdir(exist_ok=True)
    (mask if isinstance(mask, Image.Image) else Image.fromarray(mask)).save(folder / name)
    return sorted(boxes_of(converted("masks", folder, **options).scenes()))


@pytest.mark.parametrize(
    "name", ["masks/a.png", "GT/a.bmp", "images/a_mask.png", "labels/a_pixels0.tif", "masks/a.jpg"]
)
def test_a_mask_is_found_by_its_folder_or_its_name(tmp_path, name):
    assert boxes(tmp_path, painted(255), name) == [("object", FIRST)]


@pytest.mark.parametrize(
    "mask",
    [
        painted(1),
        painted(True, dtype=bool),
        painted(1000, dtype=np.uint16),
        painted((255, 0, 0)),
        painted((0, 0, 0, 255)),
        Image.fromarray(painted((0, 153, 0))).convert("P"),
        cv2.GaussianBlur(painted(255), (3, 3), 0),
    ],
)
def test_any_form_of_one_value_is_one_class(tmp_path, mask):
    assert boxes(tmp_path, mask) == [("object", FIRST)]


@pytest.mark.parametrize(
    ("values", "names", "expected"),
    [
        ((1, 2), None, ["1", "2"]),
        ((128, 255), None, ["128", "255"]),
        ((1, 255), None, ["1"]),
        ((1, 2), "car, ship", ["car", "ship"]),
        ((7, 8), "cow", ["cow", "cow"]),
        (((255, 0, 0), (0, 0, 255)), "#FF0000=car", ["car"]),
    ],
)
def test_values_that_touch_stay_apart(tmp_path, values, names, expected):
    assert boxes(tmp_path, painted(*values), names=names) == list(zip(expected, (FIRST, SECOND), strict=False))


@given(st.integers(0, 9999))
def test_blobs_are_opencvs(tmp_path, seed):
    mask = (np.random.default_rng(seed).random((50, 100)) < 0.2).view(np.uint8)
    expected = {(x, y, x + w, y + h) for x, y, w, h, _ in cv2.connectedComponentsWithStats(mask)[2][1:].tolist()}
    assert {corners for _, corners in boxes(tmp_path, mask)} == expected


@pytest.mark.parametrize(("mask", "cause"), [(painted(1)[:40], "labels a 100x40"), (255 - painted(255), "background")])
def test_a_wrong_mask_is_named(tmp_path, mask, cause):
    with pytest.raises(InputError, match=f"a.png.*{cause}"):
        boxes(tmp_path, mask)


def test_sirst(real_data):
    splits = converted("masks", real_data / "sirst").splits
    assert {name: (len(x), len(boxes_of(x))) for name, x in splits.items()} == dict(train=(256, 327), val=(85, 97))
