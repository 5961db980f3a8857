"""Merging tiles of oriented boxes."""

from itertools import product

import numpy as np
import pytest

from oriented_boxes import assert_same_quads, ious, part_inside, rectangle
from super_mamba.slicing.detection import merge
from super_mamba.slicing.grid import tile_grid
from super_mamba.slicing.settings import MERGES, Slicing
from super_mamba.structures import Instances


def seen_in_tiles(quads, windows, random, noise=0):
    """What a detector finds in each tile: the part of every object that is inside it, at the object's angle."""
    by_tile = {}
    for tile, window in enumerate(windows):
        parts = np.reshape([x for quad in quads if (x := part_inside(quad, window)) is not None], (-1, 4, 2))
        parts = parts + random.normal(0, noise, (len(parts), 1, 2))
        by_tile[tile] = Instances.of(parts, np.zeros(len(parts)), scores=random.uniform(0.5, 1, len(parts)))
    return by_tile


def marina(degrees, length, centre):
    """Eight ships, 12 px wide, that touch side by side."""
    step = 12 * np.array([-np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])
    return np.array([rectangle(*(centre + step * (place - 3.5)), length, 12, degrees) for place in range(8)])


def marina_comes_out_right(overlap, seed, degrees, length):
    """Whether each ship comes out once and whole, with at most slivers beside them."""
    random = np.random.default_rng(seed)
    ships = marina(degrees, length, random.uniform(170, 280, 2))
    windows = tile_grid(450, 450, 150, overlap)
    merged = merge(seen_in_tiles(ships, windows, random), windows, Slicing())
    overlaps = ious(ships, merged.quads)
    is_extra = overlaps.max(0) <= 0.8
    are_slivers = (merged.areas[is_extra] < 0.25 * 12 * length).all()
    return overlaps.max(1).min() > 0.8 and len(merged) - is_extra.sum() == 8 and are_slivers


WRONG_WITH_NO_OVERLAP = {(1, 0, 30), (1, 0, 90), (1, 0, 260), (1, 10, 260), (6, 135, 260)}  # seed, degrees and length


@pytest.mark.parametrize(("overlap", "known_wrong"), [(0, WRONG_WITH_NO_OVERLAP), (0.2, set())])
def test_moored_ships_stay_apart_and_come_out_whole(overlap, known_wrong):
    marinas = product(range(8), [0, 10, 45, 90, 135], [30, 90, 260])
    assert {settings for settings in marinas if not marina_comes_out_right(overlap, *settings)} == known_wrong


@pytest.mark.xfail(strict=True, reason="a limit that docs/slicing.md states")
@pytest.mark.parametrize("settings", [(0, 1, 0, 30), (0.2, 35, 135, 260)], ids=["no overlap", "longer than a tile"])
def test_touching_ships_stay_apart_at_any_seam(settings):
    assert marina_comes_out_right(*settings)


def test_pieces_that_disagree_a_little_make_one_ship():
    random = np.random.default_rng(0)
    ships = marina(45, 260, np.array([225, 225]))
    windows = tile_grid(450, 450, 150, 0.2)
    merged = merge(seen_in_tiles(ships, windows, random, noise=0.3), windows, Slicing())
    assert len(merged) == 8
    assert ious(ships, merged.quads).max(1).min() > 0.8


@pytest.mark.parametrize("method", MERGES)
def test_every_merge_goes_by_the_polygons(method):
    ships = marina(45, 60, np.array([150, 100]))
    windows = tile_grid(300, 200, 220, 0.6)
    merged = merge(seen_in_tiles(ships, windows, np.random.default_rng(0)), windows, Slicing(merge=method))
    assert_same_quads(merged.quads[ious(ships, merged.quads).argmax(1)], ships)
    assert len(merged) == 8
