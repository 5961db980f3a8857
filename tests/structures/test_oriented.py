"""The geometry of oriented boxes, against shapely."""

import numpy as np
import pytest
import shapely
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from mmdet.structures.bbox import HorizontalBoxes
from shapely import affinity

from oriented_boxes import assert_same_quads, ious, part_inside, random_rectangles, rectangle
from super_mamba.structures import Instances
from super_mamba.structures.box_type import OrientedBoxes
from super_mamba.structures.overlap import nms, vote
from super_mamba.structures.rectangles import is_simple, signed_areas, smallest_rectangles, to_quads, to_rectangles
from super_mamba.structures.shapes import around, contains, shape_at, shared_area

seeds = st.integers(0, 9999)
# On so coarse a grid, edges often touch or coincide, and quads are often concave, crossed or flat.
grid_quads = st.lists(st.integers(0, 4), min_size=8, max_size=8).map(lambda x: np.reshape(x, (4, 2)).astype(float))
SQUARE = np.array([[0, 0], [2, 0], [2, 2], [0, 2.0]])


def shape(quad):
    return shape_at(np.array([quad], float), 0)


@settings(max_examples=300)
@given(grid_quads, grid_quads, st.sampled_from([0, 30, 90]), st.sampled_from([0, 20_000]))
@example(SQUARE, SQUARE, 30, 20_000)
@example(SQUARE, SQUARE[::-1] + np.array([2, 0]), 30, 0)
@example(SQUARE, SQUARE + np.array([2, 2]), 0, 0)
@example(SQUARE, np.zeros((4, 2)), 0, 0)
def test_the_shared_area_is_shapelys(first, second, degrees, shift):
    polygons = shapely.polygons([first, second])
    assume((shapely.is_valid(polygons) | (shapely.area(shapely.convex_hull(polygons)) == 0)).all())
    expected = shapely.area(shapely.intersection(*polygons)) if shapely.is_valid(polygons).all() else 0
    turned = (shapely.get_coordinates(affinity.rotate(x, degrees, (0, 0)))[:4] + shift for x in polygons)
    assert shared_area(*map(shape, turned), 0.0) == pytest.approx(expected, abs=1e-8)


@settings(max_examples=300)
@given(grid_quads)
def test_simple_quads_and_the_points_in_them_are_shapelys(quad):
    polygon = shapely.Polygon(quad)
    assume(len(np.unique(quad, axis=0)) == 4)
    assert is_simple(quad[None])[0] == polygon.is_valid
    if polygon.is_valid:
        assert abs(signed_areas(quad[None])[0]) == polygon.area
        for x, y in (1.13, 2.0 + 1e-3), (2.0, 1.71), (3.31, 0.57):
            point = shapely.Point(x, y)
            assert contains(shape(quad), x, y) == polygon.contains(point) or polygon.touches(point)


@given(seeds)
def test_rectangles_and_quads_are_two_forms_of_one_box(seed):
    quads = random_rectangles(np.random.default_rng(seed), 30)
    rectangles = to_rectangles(quads)
    assert (rectangles[:, 2] >= rectangles[:, 3]).all() and (abs(rectangles[:, 4]) <= np.pi / 2).all()
    assert_same_quads(to_quads(rectangles), quads)
    assert_same_quads([rectangle(*x[:4], np.degrees(x[4])) for x in rectangles], quads)
    assert (signed_areas(to_quads(rectangles)) > 0).all()


@given(seeds)
def test_the_smallest_rectangle_is_no_larger_than_that_at_any_angle(seed):
    points = np.random.default_rng(seed).normal(size=(7, 2)) * (9, 2)
    (quad,) = smallest_rectangles(points, np.zeros(7, int))
    turned = (points @ (1, 1j))[:, None] * np.exp(1j * np.linspace(0, np.pi / 2, 2000))
    assert signed_areas(quad[None])[0] == pytest.approx((np.ptp(turned.real, 0) * np.ptp(turned.imag, 0)).min(), 5e-3)
    assert shapely.Polygon(quad).buffer(1e-9).covers(shapely.MultiPoint(points))


@given(seeds, st.floats(0.1, 5), st.floats(-50, 50))
def test_moving_and_cutting_keep_the_angle(seed, factor, shift):
    quads = random_rectangles(np.random.default_rng(seed), 40)
    objects = Instances.of(quads, np.zeros(40)).scaled(factor).moved((shift, 3)).mirrored(100)
    expected = quads * (-factor, factor) + (100 - shift, 3)
    assert_same_quads(objects.quads, expected)
    assert (signed_areas(objects.quads) > 0).all()
    cut = objects.clipped((100, 60))
    parts = [part_inside(quad, (0, 0, 100, 60)) for quad in expected]
    assert (cut.areas > 1e-6).tolist() == [part is not None for part in parts]
    assert_same_quads(cut.quads[cut.areas > 1e-6], np.reshape([x for x in parts if x is not None], (-1, 4, 2)))
    for each in objects, cut:
        np.testing.assert_allclose(each.boxes, np.hstack([each.quads.min(1), each.quads.max(1)]))


def test_a_window_inside_a_box_leaves_the_box_around_the_window():
    cut = Instances.of([rectangle(5, 5, 99, 80, 45)], [0]).clipped((10, 10))
    assert_same_quads(cut.quads, [rectangle(5, 5, 200**0.5, 200**0.5, 45)])


def test_a_box_grows_around_another_at_its_own_angle():
    grown = around(shape(rectangle(0, 0, 20, 4, 45)), shape(rectangle(2**0.5 * 5, 2**0.5 * 5, 20, 2, 45)))
    assert_same_quads([[(x.real, x.imag) for x in grown[4]]], [rectangle(2**0.5 * 2.5, 2**0.5 * 2.5, 30, 4, 45)])


@given(seeds, st.floats(0.05, 0.9))
def test_nms_goes_by_the_polygons(seed, threshold):
    random = np.random.default_rng(seed)
    objects = Instances.of(random_rectangles(random, 60), random.integers(2, size=60), scores=np.linspace(1, 0.1, 60))
    is_rival = (ious(objects.quads, objects.quads) > threshold) & (objects.labels[:, None] == objects.labels)
    kept = []
    for index in range(60):
        kept += [index] * (not is_rival[index, kept].any())
    assert nms(objects, threshold, 99).tolist() == kept


@pytest.mark.parametrize("degrees", [0, 45, 90])
def test_votes_agree_however_their_rectangles_are_written(degrees):
    written = [(50, 50, 40, 10, degrees - 2), (50, 50, 10, 40, degrees + 92), (50, 50, 40, 10, degrees + 180)]
    voters = Instances.of([rectangle(*x) for x in written], [0, 0, 0], scores=[0.5] * 3)
    assert_same_quads(vote(voters[:1], voters, 0.5).quads, [rectangle(50, 50, 40, 10, degrees)], 0.02)


@pytest.mark.parametrize(
    ("method", "arguments"),
    [
        ("flip_", [(70, 90), "horizontal"]),
        ("flip_", [(70, 90), "vertical"]),
        ("flip_", [(70, 90), "diagonal"]),
        ("translate_", [(3, -4)]),
        ("rescale_", [(2, 3)]),
        ("rotate_", [(9, 5), 30]),
        ("project_", [np.array([[1, 0.2, 3], [0.1, 1, 4], [1e-3, 0, 1]], np.float32)]),
        ("clip_", [(20, 25)]),
    ],
)
def test_the_box_type_moves_as_mmdetections_own(method, arguments):
    upright = HorizontalBoxes([[10.0, 12, 30, 22]])
    oriented = OrientedBoxes([[10.0, 12, 30, 12, 30, 22, 10, 22]])
    for boxes in upright, oriented:
        getattr(boxes, method)(*arguments)
    np.testing.assert_allclose(oriented.convert_to("hbox").numpy(), upright.numpy(), atol=1e-4)
