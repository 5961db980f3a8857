"""Thermal frames in false colour, at low contrast and in either polarity."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from super_mamba.datasets.synthetic import draw_scene
from super_mamba.errors import InputError
from super_mamba.media import thermal
from super_mamba.media.palettes import PALETTES, find_palette
from super_mamba.media.polarity import SURE_LOG_ODDS, better_polarity, white_hot_log_odds
from super_mamba.media.preprocessing import Preprocessing, View
from super_mamba.media.rasters import ArrayRaster
from super_mamba.structures import Instances

THERMAL = Preprocessing(1, thermal=True)
FRAME = cv2.normalize(draw_scene(np.random.default_rng(0))[0], None, 0, 255, cv2.NORM_MINMAX)


def seen(pixels, settings=THERMAL):
    return settings.conformed(pixels, "x")[..., 0].astype(int)


def coloured(frame, palette):
    return cv2.applyColorMap(frame, palette)[..., ::-1]


def as_jpeg(rgb):
    return cv2.imdecode(cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])[1], cv2.IMREAD_COLOR_RGB)


def test_ordinary_and_deep_frames_are_left_as_they_are():
    for pixels in FRAME, np.dstack([FRAME] * 3), FRAME.astype(np.uint16) + 7000, coloured(FRAME, 2) * np.uint16(9):
        assert np.array_equal(seen(pixels), seen(pixels, Preprocessing(1)))


@pytest.mark.parametrize("palette", PALETTES)
def test_false_colour_is_read_back(palette):
    assert np.abs(seen(coloured(FRAME, palette)) - FRAME).mean() < 1.5
    assert np.abs(seen(as_jpeg(coloured(FRAME, palette))) - FRAME).mean() < 5


def test_a_colour_picture_has_no_palette():
    noise = np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype=np.uint8)
    assert find_palette(noise) is None
    assert np.array_equal(seen(noise), seen(noise, Preprocessing(1)))


def test_real_photographs_have_no_palette(real_data):
    paths = sorted((real_data / "nwpu").rglob("*.jpg"))[::10]
    assert {find_palette(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)) for path in paths} == {None}


@given(st.integers(0, 254), st.integers(1, 255))
def test_a_faint_frame_is_spread_and_no_level_is_lost(low, span):
    ramp = np.tile(np.arange(low, min(low + span, 255) + 1, dtype=np.uint8), (4, 1))
    levels = seen(ramp)[0]
    assert np.diff(levels).min() >= 1
    wanted = max(np.ptp(ramp), min(thermal.LEAST_RANGE, thermal.MOST_GAIN * int(np.ptp(ramp))))
    assert np.ptp(levels) == pytest.approx(wanted, abs=1)


def test_all_tiles_share_their_images_palette_and_contrast():
    view = View(THERMAL, ArrayRaster(coloured(FRAME // 3, cv2.COLORMAP_JET)))
    assert np.array_equal(view.read((10, 20, 40, 50))[0], view.whole()[20:50, 10:40])


def test_a_scene_is_not_spread_by_its_dull_middle():
    scene = np.full((40, 5000), 100, np.uint8)
    scene[:, :256] = np.arange(256)
    assert np.array_equal(seen(scene), scene)


def test_a_model_of_several_bands_is_refused():
    with pytest.raises(InputError, match="one band"):
        Preprocessing(3, thermal=True)


@given(st.integers(1, 90), st.integers(1, 90), st.integers(0, 255))
def test_a_blank_frame_of_any_size_has_even_odds(height, width, level):
    assert white_hot_log_odds(np.full((height, width), level, np.uint8)) == 0


def test_the_vote_knows_real_frames_and_their_negatives(real_data):
    names = (real_data / "hit-uav/ImageSets/Main/val.txt").read_text().split()[::3]
    frames = [cv2.imread(str(real_data / f"hit-uav/JPEGImages/{name}.jpg"), cv2.IMREAD_GRAYSCALE) for name in names]
    assert np.mean([white_hot_log_odds(frame) >= SURE_LOG_ODDS for frame in frames]) > 0.8
    assert np.mean([white_hot_log_odds(255 - frame) < SURE_LOG_ODDS for frame in frames]) > 0.97


@pytest.mark.parametrize(
    ("log_odds", "scores", "scores_in_negative", "takes_negative"),
    [
        (5, [0.3], None, False),  # the negative is not even tried
        (0, [0.5], [0.8], True),
        (0, [], [], False),
        (-30, [0.8], [0.6], False),  # however sure the vote is
        (-2, [0.8], [0.78], True),
        (1.9, [0.78], [0.8], False),
        (0, [0.8], [0.75] * 10, True),
        (0, [0.8], [0.3] * 300, False),
    ],
)
def test_the_detector_settles_a_doubtful_frame(monkeypatch, log_odds, scores, scores_in_negative, takes_negative):
    def detections(values):
        return Instances.of(np.zeros((len(values), 4)), [0] * len(values), scores=values)

    monkeypatch.setattr("super_mamba.media.polarity.white_hot_log_odds", lambda _: log_odds)
    chosen = better_polarity(FRAME, detections(scores), lambda: detections(scores_in_negative))
    assert chosen.scores.tolist() == pytest.approx(scores_in_negative if takes_negative else scores)
