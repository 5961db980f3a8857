from pathlib import Path

import numpy as np

from super_mamba.evaluation.scoring import score
from super_mamba.labels.scenes import Box, Scene, Split
from super_mamba.structures import Instances
from super_mamba.visualization.boxes import Mark, draw_marks, mistake_marks

SCENE = Scene(Path("x"), 99, 99, [Box((0, 0, 9, 9), "a"), Box((20, 0, 29, 9), "b"), Box((40, 0, 49, 9), "b")])
FOUND = Instances.of([(0, 0, 9, 9), (20, 0, 29, 9), (70, 0, 79, 9)], [0, 0, 1], scores=[0.9, 0.8, 0.7])


def test_mistakes_are_marked_and_counted():
    assert [mark.kind for mark in mistake_marks(FOUND, SCENE, "ab")] == [
        "missed b",
        "missed b",
        "found a",
        "false a",
        "false b",
    ]
    assert score(Split(Path(), [SCENE], {}, {}), "ab", FOUND.in_image(0)).confusion.tolist() == [
        [1, 0, 0],
        [1, 0, 1],
        [0, 1, 0],
    ]


def test_a_tiny_object_stays_uncovered():
    picture = np.array(draw_marks(np.zeros((99, 99, 3), np.uint8), [Mark((60, 60, 63, 63), "a", (255, 0, 0), "90")]))
    assert picture[61, 58:65, 0].tolist() == [0, 255, 0, 0, 0, 255, 0]
    assert not picture[60:63, 60:63].any()


def test_frames_in_a_large_picture_do_not_bury_small_neighbours():
    marks = [Mark((left, 2000, left + 8, 2008), "a", (255, 0, 0)) for left in (2000, 2010)]
    picture = np.array(draw_marks(np.zeros((4000, 4000, 3), np.uint8), marks))
    assert np.flatnonzero(picture[2004, :, 0]).tolist() == [1999, 2008, 2009, 2018]
