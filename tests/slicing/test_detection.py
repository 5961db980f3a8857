"""From a view to boxes, with a network that finds bright rectangles."""

import cv2
import numpy as np
import pytest

from super_mamba.errors import InputError
from super_mamba.media.preprocessing import Preprocessing, View
from super_mamba.media.rasters import ArrayRaster
from super_mamba.slicing.detection import detect
from super_mamba.slicing.settings import Slicing
from super_mamba.structures import Instances


class BrightRectangles:
    def __init__(self, longest=np.inf):
        self.shapes, self.longest = [], longest

    def _find(self, image):
        boxes = cv2.connectedComponentsWithStats((image[..., 0] > 127).view(np.uint8))[2][1:, :4]
        boxes = [(x, y, x + w, y + h) for x, y, w, h in boxes if max(w, h) < self.longest]
        return Instances.of(boxes, [0] * len(boxes), scores=[0.9] * len(boxes))

    def __call__(self, images):
        self.shapes.append(images.shape[:3])
        return [self._find(image) for image in images]


def view_of(width, height, boxes=(), **settings):
    image = np.zeros((height, width), np.uint8)
    for left, top, right, bottom in boxes:
        image[top:bottom, left:right] = 255
    return View(Preprocessing(bands=1, **settings), ArrayRaster(image))


@pytest.mark.parametrize("settings", [{}, dict(scale=0.5), dict(longest_side=400)])
@pytest.mark.parametrize("whole_image", [False, True])
def test_boxes_come_in_the_sources_pixels(settings, whole_image):
    boxes = [[0, 0, 8, 8], [20, 100, 580, 240], [156, 20, 204, 40], [590, 290, 600, 300]]
    slicing = Slicing(size=200, whole_image=whole_image, batch=3)
    found = detect(BrightRectangles(), view_of(600, 300, boxes, **settings), slicing)
    np.testing.assert_allclose(sorted(found.boxes.tolist()), boxes, atol=1)


def test_the_whole_image_pass_finds_what_is_too_large_in_a_tile():
    view, network = view_of(800, 800, [(0, 0, 400, 400)]), BrightRectangles(longest=150)
    assert not len(detect(network, view, Slicing(size=200, overlap=0)))
    assert detect(network, view, Slicing(size=200, overlap=0, whole_image=True)).boxes.tolist() == [[0, 0, 400, 400]]


@pytest.mark.parametrize(
    ("size", "settings", "tiles", "shape"),
    [
        ((1280, 720), {}, 1, (720, 1280)),
        ((2688, 1152), {}, 10, (640, 640)),
        ((2688, 1152), dict(scale=0.5), 1, (576, 1344)),
        ((5376, 2304), dict(scale=0.5), 10, (640, 640)),
        ((2000, 1000), dict(longest_side=640, trained_side=1000), 1, (320, 640)),
        ((2600, 1000), dict(longest_side=640, trained_side=1000), 3, (640, 640)),
    ],
)
def test_by_default_frames_go_whole_and_large_images_keep_the_models_scale(size, settings, tiles, shape):
    network = BrightRectangles()
    assert detect(network, view_of(*size, **settings), Slicing()).boxes.shape == (0, 4)
    assert (sum(each[0] for each in network.shapes), {each[1:] for each in network.shapes}) == (tiles, {shape})


@pytest.mark.parametrize("form", ["masked", "nan", "transparent"])
def test_tiles_with_no_data_are_skipped(form):
    outside = np.broadcast_to(np.arange(400) >= 150, (100, 400))
    pixels = {
        "masked": np.ma.MaskedArray(np.zeros(outside.shape, np.uint8), outside),
        "nan": np.where(outside, np.nan, 1),
        "transparent": np.dstack([np.zeros(outside.shape), 255 * ~outside]).astype(np.uint8),
    }[form]
    network = BrightRectangles()
    detect(network, View(Preprocessing(1), ArrayRaster(pixels)), Slicing(size=100, overlap=0))
    assert network.shapes == [(2, 100, 100)]


def test_a_tile_too_large_for_the_network_is_refused():
    with pytest.raises(InputError, match="A tile of The array is 8000x8000; the limit"):
        detect(BrightRectangles(), view_of(8000, 8000), Slicing(size=9000))
