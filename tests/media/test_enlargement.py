"""Frames that a camera has enlarged."""

import cv2
import numpy as np
import pytest

from super_mamba.datasets.transforms import LoadImage
from super_mamba.media.preprocessing import Preprocessing, View
from super_mamba.media.rasters import ArrayRaster
from super_mamba.slicing.detection import detect
from super_mamba.slicing.settings import Slicing
from super_mamba.structures import Instances

SHARP = np.random.default_rng(0).integers(256, size=(16, 20), dtype=np.uint8).repeat(5, 0).repeat(5, 1)


def enlarged(frame, factor):
    return cv2.resize(frame, None, fx=factor, fy=factor, interpolation=cv2.INTER_CUBIC)


def scale_of(frame, native_side):
    return View(Preprocessing(native_side=native_side), ArrayRaster(frame)).at_model_scale().preprocessing.scale


def test_only_long_frames_with_soft_edges_shrink():
    assert scale_of(enlarged(SHARP, 3), 100) <= 1 / 2
    assert scale_of(enlarged(SHARP, 3), 200) == 1 / 1.5
    unchanged = (enlarged(SHARP, 3), None), (enlarged(SHARP, 3), 300), (np.tile(SHARP, (3, 3)), 100)
    assert [scale_of(*case) for case in (*unchanged, (np.zeros((300, 300), np.uint8), 100))] == [1] * 4


def test_boxes_stay_in_the_sources_pixels():
    def whole_picture(images):
        return [Instances.of([(0, 0, *images.shape[2:0:-1])], [0], scores=[1])]

    frame = enlarged(SHARP, 3)
    view = View(Preprocessing(native_side=200), ArrayRaster(frame))
    np.testing.assert_allclose(detect(whole_picture, view, Slicing()).boxes, [(0, 0, 300, 240)])
    assert LoadImage(native_side=200)(dict(img=frame))["img_shape"] == (160, 200)


@pytest.mark.parametrize("factor", [2, 3])
def test_real_frames_are_shrunk_back_and_their_mosaics_are_not(real_data, factor):
    for path in sorted((real_data / "hit-uav/JPEGImages").iterdir())[::200]:
        frame = cv2.imread(str(path), cv2.IMREAD_GRAYSCALE)
        assert 1 <= factor * scale_of(enlarged(frame, factor), 640) <= 1.5
        assert scale_of(np.tile(frame, (factor, factor)), 640) == 1
