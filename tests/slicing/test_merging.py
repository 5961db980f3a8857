"""The grid and SAHI's merges against the sahi package, and the default merge against known objects."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sahi.postprocess.backends import set_postprocess_backend
from sahi.postprocess.combine import GreedyNMMPostprocess, NMMPostprocess, NMSPostprocess
from sahi.prediction import ObjectPrediction
from sahi.slicing import get_slice_bboxes

from commands import command
from super_mamba.errors import InputError
from super_mamba.labels.coco_file import read_split
from super_mamba.slicing import detection
from super_mamba.slicing.grid import tile_grid
from super_mamba.slicing.settings import Slicing
from super_mamba.structures import Instances
from super_mamba.structures.overlap import overlapping_pairs

SAHI = dict(nms=NMSPostprocess, nmm=NMMPostprocess, greedy_nmm=GreedyNMMPostprocess)
TWO_TILES = np.array([[0, 0, 100, 100], [80, 0, 180, 100]])
seeds = st.integers(0, 9999)


def merge(rows_by_tile, windows, slicing):
    """Takes and gives rows of corners, score and label."""
    by_tile = {tile: Instances.of(x[:, :4], x[:, 5], scores=x[:, 4]) for tile, x in rows_by_tile.items()}
    merged = detection.merge(by_tile, windows, slicing)
    return np.column_stack([merged.boxes, merged.scores, merged.labels])


def random_boxes(random, count, extent, longest):
    low = random.integers(0, extent - 1, (count, 2))
    return np.hstack([low, np.minimum(low + random.integers(1, longest, (count, 2)), extent)]).astype(float)


def perfect(corners, labels, windows, random):
    """What a faultless detector finds in each tile: the part of every box that is inside it."""
    found = {}
    for index, window in enumerate(windows):
        parts = corners.clip(np.tile(window[:2], 2), np.tile(window[2:], 2))
        rows = np.column_stack([parts, random.uniform(0.5, 1, len(parts)), labels])
        found[index] = rows[(parts[:, 2:] > parts[:, :2]).all(1)]
    return found


def in_order(rows):
    return rows[np.lexsort(rows.round(3).T)]


@given(st.integers(1, 3000), st.integers(1, 3000), st.integers(100, 1100), st.floats(0, 0.7))
def test_the_grid_is_sahis(width, height, size, overlap):
    expected = get_slice_bboxes(height, width, size, size, False, overlap, overlap)
    assert tile_grid(width, height, size, overlap).tolist() == expected


@given(seeds)
def test_neighbours_are_the_pairs_that_overlap(seed):
    random = np.random.default_rng(seed)
    boxes = np.vstack([random_boxes(random, 150, 200, 20), random_boxes(random, 5, 200, 200)]) - 50
    labels = random.integers(2, size=len(boxes))
    touch = (boxes[:, None, :2] < boxes[:, 2:]).all(2)
    expected = np.argwhere(np.triu(touch & touch.T & (labels[:, None] == labels), 1))
    assert sorted(overlapping_pairs(Instances.of(boxes, labels)).tolist()) == expected.tolist()


@pytest.mark.parametrize("method", SAHI)
@pytest.mark.parametrize("metric", ["iou", "ios"])
@given(seeds, st.sampled_from([0.25, 0.5]))
def test_sahis_merges_are_matched(method, metric, seed, threshold):
    random = np.random.default_rng(seed)
    rows = np.column_stack([random_boxes(random, 60, 60, 40), random.random(60), random.integers(2, size=60)])
    given_boxes = [ObjectPrediction(row[:4], int(row[5]), "x", score=row[4]) for row in rows.tolist()]
    set_postprocess_backend("numpy")
    merged = SAHI[method](threshold, metric.upper(), class_agnostic=False)(given_boxes)
    expected = sorted(([*x.bbox.to_xyxy(), x.score.value, x.category.id] for x in merged), key=lambda row: -row[4])
    assert merge({0: rows}, TWO_TILES, Slicing(merge=method, metric=metric, threshold=threshold)).tolist() == expected


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        pytest.param(
            [[85, 10, 100, 30, 0.9]], [[85, 10, 110, 32, 0.6]], [[85, 10, 110, 32, 0.6]], id="whole over piece"
        ),
        pytest.param([[20, 10, 100, 30, 0.9]], [[80, 10, 170, 30, 0.6]], [[20, 10, 170, 30, 0.9]], id="long object"),
        pytest.param([[20, 10, 95, 30, 0.9]], [[80, 10, 170, 30, 0.6]], [[20, 10, 170, 30, 0.9]], id="ends short"),
        pytest.param([[84, 10, 96, 30, 0.6]], [[84, 13, 96, 33, 0.3]], [[84, 11, 96, 31, 0.6]], id="seen twice"),
        pytest.param([[90, 10, 100, 30, 0.8]], [], [[90, 10, 100, 30, 0.4]], id="a piece of nothing"),
        pytest.param(
            [[85, 10, 95, 20, 0.9]],
            [[80, 0, 170, 90, 0.8]],
            [[85, 10, 95, 20, 0.9], [80, 0, 170, 90, 0.4]],
            id="a small object is no part of a large piece",
        ),
        pytest.param([[0, 0, 10, 100, 0.8]], [], [[0, 0, 10, 100, 0.8]], id="the image's edge cuts nothing"),
        pytest.param(
            [[10, 10, 50, 50, 0.9], [12, 12, 50, 50, 0.8]],
            [],
            [[10, 10, 50, 50, 0.9], [12, 12, 50, 50, 0.8]],
            id="neighbours in one tile",
        ),
        pytest.param(
            [[84, 10, 96, 30, 0.9], [84, 12, 96, 32, 0.01]],
            [[84, 12, 96, 32, 0.9]],
            [[84, 11, 96, 31, 0.9], [84, 12, 96, 32, 0.01]],
            id="a faint duplicate takes no partner",
        ),
    ],
)
def test_stitching(left, right, expected):
    left, right, expected = (np.pad(np.reshape(x, (-1, 5)), [(0, 0), (0, 1)]) for x in (left, right, expected))
    np.testing.assert_allclose(merge({0: left, 1: right}, TWO_TILES, Slicing()), expected)


@given(seeds, st.sampled_from([0, 0.2, 0.6]))
@example(3504, 0.2)  # these three have an object of 1 or 2 px, just inside a tile's edge
@example(184, 0)
@example(135, 0.6)
def test_an_object_of_any_size_comes_back_as_it_was(seed, overlap):
    random, windows = np.random.default_rng(seed), tile_grid(300, 300, 64, overlap)
    corners, labels = random_boxes(random, 30, 300, 250), np.arange(30)
    merged = merge(perfect(corners, labels, windows, random), windows, Slicing())
    np.testing.assert_allclose(merged[np.argsort(merged[:, 5]), :4], corners)


@pytest.mark.parametrize("size", [256, 512, 1024])
def test_a_perfect_detector_gives_back_the_marina_where_sahi_does_not(real_data, tmp_path, size):
    assert command("convert", "dota", real_data / "dota", tmp_path) == 0
    split = read_split(tmp_path / "train.json")
    (scene,) = (scene for scene in split.scenes if scene.path.stem == "P0706")
    truth = np.array([(*box.corners, split.category_ids[box.name]) for box in scene.boxes])
    windows = tile_grid(scene.width, scene.height, size, 0.2)
    found = perfect(truth[:, :4], truth[:, 4], windows, np.random.default_rng(0))
    np.testing.assert_allclose(in_order(np.delete(merge(found, windows, Slicing()), 4, 1)), in_order(truth))
    assert len(merge(found, windows, Slicing(merge="greedy_nmm"))) < 0.8 * len(truth)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(size=8), "size should be a whole number from 32"),
        (dict(overlap=1), "overlap should be from 0 to 0.9"),
        (dict(threshold="high"), "threshold should be"),
        (dict(merge="best"), "one of stitch"),
        (dict(side=640), "no setting 'side'"),
        (640, "should be a dict"),
    ],
)
def test_wrong_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        Slicing.of(settings)


def test_slicing_needs_no_framework():
    program = "import sys, super_mamba.slicing.detection; sys.exit(bool({'mmdet', 'torch'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
