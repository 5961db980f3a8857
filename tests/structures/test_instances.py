"""The record for objects and its geometry, against shapely and torchvision."""

from dataclasses import dataclass

import numpy as np
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st
from shapely import affinity
from torchvision.ops import batched_nms, box_iou

from super_mamba.slicing.detection import merge
from super_mamba.slicing.settings import MERGES, Slicing
from super_mamba.structures import Instances
from super_mamba.structures.overlap import nms, vote
from super_mamba.structures.shapes import overlap

seeds = st.integers(0, 9999)


def random_objects(seed, count=40):
    random = np.random.default_rng(seed)
    low = random.uniform(-20, 80, (count, 2))
    boxes = np.hstack([low, low + random.uniform(1, 50, (count, 2))])
    return Instances.of(boxes, random.integers(3, size=count), scores=random.random(count))


@given(seeds, st.floats(0.1, 5), st.floats(-50, 50))
def test_geometry_is_shapelys(seed, factor, shift):
    objects = random_objects(seed)
    changed = objects.scaled((factor, 2)).moved((shift, 3)).mirrored(100)
    shapes = [affinity.affine_transform(x, [-factor, 0, 0, 2, 100 - shift, 3]) for x in shapely.box(*objects.boxes.T)]
    np.testing.assert_allclose(changed.boxes, shapely.bounds(shapes), atol=1e-9)
    np.testing.assert_allclose(changed.centres, shapely.get_coordinates(shapely.centroid(shapes)), atol=1e-9)
    np.testing.assert_allclose(shapely.area(shapely.polygons(changed.polygons)), shapely.area(shapes))
    inside = shapely.area(shapely.intersection(shapes, shapely.box(0, 0, 100, 60)))
    np.testing.assert_allclose(changed.clipped((100, 60)).areas, inside, atol=1e-9)


@given(seeds)
def test_overlap_is_shapelys(seed):
    boxes = random_objects(seed, 2).boxes
    first, second = shapely.box(*boxes.T)
    shared = (first & second).area
    actual = [overlap(*map(tuple, boxes), of_smaller) for of_smaller in (False, True)]
    np.testing.assert_allclose(actual, [shared / (first | second).area, shared / min(first.area, second.area)])


@given(seeds, st.floats(0.05, 0.9), st.integers(1, 200))
def test_nms_is_torchvisions(seed, threshold, limit):
    objects = random_objects(seed, 150).best_first()
    expected = batched_nms(*map(torch.from_numpy, (objects.boxes, objects.scores, objects.labels)), threshold)
    assert nms(objects, threshold, limit).tolist() == expected[:limit].tolist()


@given(seeds, st.floats(0.1, 0.9))
def test_voting_is_a_weighted_mean_of_the_overlapping_boxes(seed, threshold):
    voters = random_objects(seed, 150)
    winners = voters[:20]
    overlaps = box_iou(torch.from_numpy(winners.boxes), torch.from_numpy(voters.boxes)).numpy()
    weights = (overlaps >= threshold) * (winners.labels[:, None] == voters.labels) * voters.scores**2
    weights *= voters.scores >= winners.scores[:, None] / 2
    np.testing.assert_allclose(vote(winners, voters, threshold).boxes, weights @ voters.boxes / weights.sum(1)[:, None])


@dataclass(frozen=True, eq=False)
class Tracked(Instances):
    ids: np.ndarray | None = None


def test_a_new_column_stays_with_its_object():
    tile = Tracked.of([(5, 5, 9, 9), (20, 5, 30, 9)], [0, 0], scores=[0.5, 0.9], ids=[7, 8])
    for method in MERGES:
        merged = merge({0: tile, 1: tile[:0]}, np.array([[0, 0, 50, 50], [40, 0, 90, 50]]), Slicing(merge=method))
        assert (merged.scores.tolist(), merged.scaled(2).ids.tolist()) == ([0.9, 0.5], [8, 7])
