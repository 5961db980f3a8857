"""The tracker on worked cases, and its parts against plain references."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from oriented_boxes import rectangle
from super_mamba import Tracker
from super_mamba.errors import InputError
from super_mamba.structures.assignment import best_pairs
from super_mamba.tracking.image_motion import ImageMotion

STILL = np.array([[100, 400], [300, 420], [520, 380], [420, 90]])


def boxes_at(centres, side=10):
    return np.hstack([np.reshape(centres, (-1, 2)) + sign * side / 2 for sign in (-1, 1)])


def follow(frames, scores=0.9, labels=0, images=None, **settings):
    """The ids in each frame. Frames are lists of centres; scores and labels are one for all, or one for each frame."""
    tracker = Tracker(**settings)
    ids = []
    for index, centres in enumerate(frames):
        score, label = (np.full(len(centres), x if np.isscalar(x) else x[index]) for x in (scores, labels))
        ids.append(tracker.update(boxes_at(centres), score, label, images and images[index]).tolist())
    return ids


def ground(seed=0, side=1500):
    noise = np.random.default_rng(seed).integers(256, size=(side // 12, side // 12), dtype=np.uint8)
    return cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC)


@given(st.integers(0, 9999), st.sampled_from([0, 5, 40, 2000]))
def test_the_best_pairs_are_those_of_a_dense_solver(seed, count):
    random = np.random.default_rng(seed)
    gains = np.zeros((count // 2 + 1, count // 3 + 2))
    gains[tuple(random.integers(gains.shape, size=(count, 2)).T)] = random.random(count)
    rows, columns = gains.nonzero()
    chosen = best_pairs(rows, columns, gains[rows, columns])
    assert len(set(rows[chosen])) == len(set(columns[chosen])) == len(chosen)
    assert gains[rows, columns][chosen].sum() == pytest.approx(gains[linear_sum_assignment(gains, True)].sum())


@given(st.integers(0, 9999))
def test_boxes_alone_show_a_camera_that_jumps_many_object_sizes(seed):
    random = np.random.default_rng(seed)
    herd = 1000 + 40 * (np.argwhere(random.random((6, 6)) < 0.4) + random.uniform(-0.3, 0.3, (1, 2)))
    herd = np.vstack([herd + random.uniform(-8, 8, herd.shape), 1000 + STILL])
    frames = [herd + shift + random.normal(0, 0.5, herd.shape) for shift in random.normal(0, 40, (15, 2)).cumsum(0)]
    first, *later = follow(frames)
    assert first == [-1] * len(herd)
    assert later == [list(range(1, len(herd) + 1))] * 14


def test_objects_that_cross_keep_their_ids():
    frames = [np.vstack([STILL, [[100 + 12 * t, 200], [340 - 12 * t, 204], [220, 80 + 12 * t]]]) for t in range(21)]
    assert follow(frames)[-1] == [1, 2, 3, 4, 5, 6, 7]


def test_a_weak_detection_continues_a_track_and_starts_none():
    assert follow([STILL[:1]] * 8, [0.2, 0.2, 0.2, 0.9, 0.9, 0.2, 0.2, 0.9]) == [[-1]] * 4 + [[1]] * 4
    assert follow([STILL[:1]] * 8, [0.5] + [0.3] * 7) == [[-1]] * 8


def test_a_weak_second_box_on_one_object_does_not_take_its_lost_neighbours_track():
    frames = [[*STILL, (50, 50), (62, 50)]] * 3 + [[*STILL, (50, 50), (54, 50)]]
    assert follow(frames, [0.9] * 3 + [[0.9] * 5 + [0.2]])[-1][-2:] == [5, -1]


def test_a_faint_object_needs_more_frames_and_a_flash_gets_no_id():
    assert follow([STILL[:1]] * 4, 0.3, start_score=0.25) == [[-1]] * 3 + [[1]]
    assert follow([STILL, STILL, [*STILL, (50, 50)], STILL])[2] == [1, 2, 3, 4, -1]


@pytest.mark.parametrize(("gap", "later_id"), [(10, 5), (11, 6)])
def test_a_gap_is_bridged_up_to_its_limit(gap, later_id):
    frames = [[*STILL, (50 + 4 * t, 200)][: 4 if 8 <= t < 8 + gap else 5] for t in range(25)]
    assert follow(frames, max_gap=10)[-1][-1] == later_id


def test_a_track_has_one_class_and_an_object_one_track():
    assert follow([STILL[:1]] * 4, labels=[0, 0, 1, 1]) == [[-1], [1], [-1], [2]]
    assert follow([STILL[[0, 0]]] * 3, [(0.6, 0.9)] * 3, [(0, 1)] * 3)[-1] == [-1, 1]
    assert follow([STILL[[0, 0]]] * 4, [(0.7, 0.9), (0.9, 0.7)] * 2, [(0, 1)] * 4)[-1] == [-1, 1]


@pytest.mark.parametrize("shape", [(-1, 4, 2), (-1, 8)])
def test_polygons_are_followed(shape):
    tracker = Tracker()
    for t in range(10):
        ships = [rectangle(200 + 30 * t + 9 * n, 200 - 9 * n, 60, 12, 45 + t) for n in range(5)]
        ids = tracker.update(np.reshape(ships, shape), [0.9] * 5, [0] * 5)
    assert ids.tolist() == [1, 2, 3, 4, 5]
    assert tracker.update([], [], []).shape == (0,)


@pytest.mark.parametrize(("shift", "degrees"), [(0, 0), (9, 2), (150, 0)])
def test_the_cameras_motion_is_measured_whatever_the_exposure(shift, degrees):
    expected = cv2.getRotationMatrix2D((320, 256), degrees, 1) - [[0, 0, shift], [0, 0, shift / 3]]
    frames = ground()[:512, :640], cv2.warpAffine(ground(), expected, (640, 512)) // 2 + 9
    motion = ImageMotion()
    first, found = (
        motion(cv2.resize(x, (160, 128), interpolation=cv2.INTER_AREA)[..., None], 0.25, np.empty((0, 4)))
        for x in frames
    )
    assert first is None
    np.testing.assert_allclose(found @ (400, 300, 1), expected @ (400, 300, 1), atol=1)


@pytest.mark.parametrize("as_given", [lambda x: x, lambda x: np.dstack([x] * 3), lambda x: 7000.0 + x])
def test_the_image_tells_apart_what_boxes_cannot(as_given):
    """Trees in an even row look the same after the camera has moved by their spacing."""
    images = [as_given(ground()[:512, 50 * t :][:, :640]) for t in range(6)]
    ids = follow([[(45 + 50 * n, 250) for n in range(12)]] * 6, images=images)
    assert ids[-1][:7] == ids[1][4:11] and min(ids[-1][:11]) > 0


def test_a_blank_image_changes_nothing():
    frames = [STILL + 30 * t for t in range(5)]
    assert follow(frames, images=[np.zeros((700, 700), np.uint8)] * 5) == follow(frames)


@pytest.mark.parametrize(
    "arguments",
    [
        ([[1, 2, 3]], [1], [0]),
        ([[1, 2, 3, 4]], [1, 1], [0]),
        ([[1, 2, 3, np.nan]], [1], [0]),
        ([[1, 2, 3, 4]], [1], ["cow"]),
        ([[1, 2, 3, 4]], [1], [0], "frame.jpg"),
    ],
)
def test_a_bad_frame_is_refused(arguments):
    with pytest.raises(InputError, match="The tracker"):
        Tracker().update(*arguments)
