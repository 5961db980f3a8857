"""A deep image's scene looks the same whatever else is in the frame."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from super_mamba.datasets.synthetic import draw_scene
from super_mamba.media.preprocessing import Preprocessing


def shown(pixels, percentile=1):
    return Preprocessing(1, stretch_percentile=percentile).conformed(pixels, "x")[..., 0].astype(int)


def by_the_formula(values, percentile=1):
    low, median, high = np.percentile(values, [percentile, 50, 100 - percentile])
    return (114 + 48 * np.arcsinh(4 * (values - median) / (high - low))).clip(0, 255)


def scene(seed):
    return draw_scene(np.random.default_rng(seed))[0].astype(np.uint16) * 4 + 7000


def below(counts, levels, noise):
    rows = np.random.default_rng(0).normal(np.reshape(levels, (-1, 1)), noise, (len(levels), counts.shape[1]))
    return np.vstack([counts, rows.astype(counts.dtype)])


def with_value(counts, where, value):
    return np.where(where, value, counts).astype(counts.dtype)


FAULTS = {
    "border": lambda x: np.pad(x, (0, 40)),
    "mostly border": lambda x: np.pad(x, (0, 600)),
    "white border": lambda x: np.pad(x, (0, 100), constant_values=65535),
    "untagged no-data": lambda x: np.pad(x.astype(np.float32) / 100, (0, 200), constant_values=-3.4e38),
    "dead columns": lambda x: with_value(x, np.arange(x.shape[1]) % 16 == 5, 0),
    "stuck rows": lambda x: with_value(x, np.arange(len(x))[:, None] % 50 == 5, 16383),
    "few dead pixels": lambda x: with_value(x, np.random.default_rng(0).random(x.shape) < 0.002, 0),
    "sky": lambda x: below(x, [3000] * 50, 30),
    "mostly sky": lambda x: below(x, [3000] * 900, 5),
    "sky from the horizon": lambda x: below(x, np.linspace(7000, 2000, 200), 10),
    "small fire": lambda x: below(x, [14_000] * 2, 800),
    "fire": lambda x: below(x, [14_000] * 100, 800),
    "sky, fire and border": lambda x: np.pad(below(below(x, [3000] * 99, 9), [30_000] * 20, 2000), (0, 50)),
}


@pytest.mark.parametrize(("seed", "percentile"), [(0, 1), (1, 1), (2, 1), (0, 0.1), (1, 0.1)])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_leaves_the_scene_as_it_was(fault, seed, percentile):
    clean = scene(seed)
    expected = by_the_formula(clean, percentile)
    actual = shown(FAULTS[fault](clean), percentile)[: clean.shape[0], : clean.shape[1]]
    assert np.corrcoef(actual.ravel(), expected.ravel())[0, 1] > 0.985
    assert 0.8 < actual.std() / expected.std() < 1.1
    assert abs(actual.mean() - expected.mean()) < 30


def test_a_faint_target_in_a_cold_sky_shows_too():
    counts = below(scene(0), [3000] * 320, 5)
    counts[500:504, 200:204] += 60
    sky = shown(counts)[320:]
    assert sky[180:184, 200:204].min() > np.median(sky) + 15


def test_small_targets_that_saturate_the_sensor_are_not_taken_for_stuck_pixels():
    counts = with_value(scene(0), np.arange(384) == 300, 16383)
    counts[50:52, 50:52] = 16383
    assert (shown(counts)[50:52, 50:52] == 255).all()


def test_ordinary_real_frames_follow_the_formula(real_data):
    for path in sorted(real_data.glob("hit-uav/JPEGImages/*"))[::80]:
        counts = np.array(Image.open(path).convert("L"), np.uint16) * 4 + 7000
        np.testing.assert_allclose(shown(counts), by_the_formula(counts), atol=0.501)


@pytest.mark.parametrize("dtype", ["u2", "i2", "i4", "i8", "f4", "f8"])
def test_whole_numbers_up_to_255_are_8_bit_in_any_type(dtype):
    grey = draw_scene(np.random.default_rng(0))[0]
    assert np.array_equal(shown(grey.astype(dtype)), grey)
    large = cv2.resize(grey, (1500, 1500)).astype(dtype)
    large[1, 1] = 256  # which the grid of samples misses
    assert not np.array_equal(shown(large)[9:], large[9:])


def test_no_data_does_not_make_8_bit_values_deep():
    values = np.ma.masked_equal([[3.0, 200, np.nan, -9999]], -9999)
    assert shown(values).tolist() == [[3, 200, 114, 114]]


@given(arrays(np.float32, (4, 6), elements=st.floats(width=32)), st.integers(1, 20))
def test_warmer_is_never_darker_but_for_no_data(values, size):
    values = values.repeat(size + 2, 0).repeat(size + 2, 1)
    is_data = np.isfinite(values) & (values != 0) & (values > -999)
    levels = shown(values)[is_data][np.argsort(values[is_data])]
    assert (np.diff(levels) >= 0).all()
