"""Scores of oriented boxes, against pycocotools with shapely's overlaps and against the devkit's definition."""

import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from commands import command, error_of
from oriented_boxes import ious, random_rectangles, rectangle
from super_mamba.apis.evaluate import evaluate
from super_mamba.labels.coco_file import write_split
from super_mamba.labels.scenes import Scene, polygon_box

CLASSES = ["ship", "plane"]


def write_case(folder, labelled, detected):
    """Both have rows of an image, a class, a polygon, and a difficult flag or a score."""
    scenes = [Scene(folder / f"P{number}.png", 200, 200) for number in range(3)]
    for image, label, polygon, difficult in labelled:
        scenes[image].boxes.append(polygon_box(np.ravel(polygon).tolist(), CLASSES[label], int(difficult)))
    write_split(folder / "val.json", scenes, CLASSES)
    records = [
        dict(image_id=int(image) + 1, category_id=int(label) + 1, polygon=np.ravel(polygon).tolist(), score=score)
        for image, label, polygon, score in detected
    ]
    (folder / "found.json").write_text(json.dumps(records))
    return folder / "val.json", folder / "found.json"


def random_case(seed):
    random = np.random.default_rng(seed)
    quads = random_rectangles(random, 40, 100) + 50 + random.normal(0, 0.1, (40, 4, 2))  # not quite rectangles
    places = random.integers((3, 2), size=(40, 2))
    labelled = [(*place, quad, random.random() < 0.2) for place, quad in zip(places, quads, strict=True)]
    chosen = random.integers(40, size=70)
    return labelled, [(*places[x], quads[x] + random.normal(0, 1.5, 2), random.random()) for x in chosen]


class PolygonEval(COCOeval):
    def computeIoU(self, image, category):
        found = sorted(self._dts[image, category], key=lambda x: -x["score"])
        truth = self._gts[image, category]
        if not (found and truth):
            return []
        return ious(*(np.reshape([x["segmentation"] for x in each], (-1, 4, 2)) for each in (found, truth)))


@given(st.integers(0, 9999))
def test_cocos_ap_by_polygons(tmp_path, seed):
    labels, found = write_case(tmp_path, *random_case(seed))
    truth = COCO(labels)
    records = [dict(x, segmentation=[x["polygon"]], bbox=[0, 0, 9, 9]) for x in json.loads(found.read_text())]
    reference = PolygonEval(truth, truth.loadRes(records), "bbox")
    reference.evaluate(), reference.accumulate(), reference.summarize()
    metrics = evaluate(labels, found, oriented=True)
    np.testing.assert_allclose([metrics[key] for key in ("mAP", "mAP50", "mAP75")], reference.stats[:3], atol=1e-9)


def devkit_ap(labelled, detected):
    taken = set()
    hits = []
    for image, _, quad, _ in sorted(detected, key=lambda row: -row[3]):
        own = [index for index, row in enumerate(labelled) if row[0] == image]
        overlaps = ious([quad], [labelled[index][2] for index in own])[0] if own else np.zeros(1)
        if overlaps.max() <= 0.5:
            hits.append(False)
        elif not labelled[best := own[overlaps.argmax()]][3]:
            hits.append(best not in taken)
            taken.add(best)
    recall = np.cumsum(hits) / sum(not row[3] for row in labelled)
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return np.mean([precision[recall >= least].max(initial=0) for least in np.arange(0, 1.1, 0.1)])


@given(st.integers(0, 9999))
def test_dotas_task_1_and_its_files(tmp_path, seed):
    case = random_case(seed)
    metrics = evaluate(*write_case(tmp_path, *case), "dota", tmp_path / "out" if seed == 0 else None, oriented=True)
    for label, name in enumerate(CLASSES):
        labelled, detected = ([row for row in rows if row[1] == label] for rows in case)
        assert metrics[f"AP50/{name}"] == pytest.approx(devkit_ap(labelled, detected))
        if seed == 0:
            rows = [line.split() for line in (tmp_path / f"out/Task1_{name}.txt").read_text().splitlines()]
            assert [row[0] for row in rows] == [f"P{row[0]}" for row in detected]
            np.testing.assert_allclose(
                np.array(rows)[:, 1:].astype(float), [[x[3], *x[2].ravel()] for x in detected], atol=0.006
            )


def test_a_crossing_box_has_the_right_bounds_and_is_a_miss(tmp_path):
    files = write_case(tmp_path, [(0, 0, rectangle(99, 99, 80, 9, 45), 0)], [(0, 0, rectangle(99, 99, 80, 9, -45), 1)])
    assert [evaluate(*files, oriented=oriented)["mAP"] for oriented in (False, True)] == [1, 0]


def test_a_point_must_lie_in_the_polygon(tmp_path):
    files = write_case(tmp_path, [(0, 0, rectangle(99, 99, 80, 9, 45), 0)], [(0, 0, rectangle(80, 118, 4, 4, 0), 1)])
    assert [evaluate(*files, "points", oriented=oriented)["pd"] for oriented in (False, True)] == [1, 0]


def test_polygons_at_fault_are_named_and_scored(tmp_path):
    ship = rectangle(50, 50, 40, 10, 30)
    line = [[100, 100], [110, 110], [120, 120], [105, 105]]
    hexagon = shapely.get_coordinates(shapely.Polygon(ship).segmentize(25))[:-1]
    labelled = [(1, 0, ship[[0, 2, 1, 3]], 0), (1, 0, line, 0), (2, 0, hexagon, 0)]
    detected = [(1, 0, ship, 0.9), (1, 0, rectangle(110, 110, 20, 20, 0), 0.8), (2, 0, ship[[0, 1, 3, 2]], 0.7)]
    metrics = evaluate(*write_case(tmp_path, labelled, [*detected, (0, 0, [[5, 5]] * 4, 0.1)]), oriented=True)
    assert metrics["mAP"] == pytest.approx(1)
    assert "2 polygons of val.json cross themselves or have no area, the first in P1.png" in metrics["notes"][0]
    assert "2 polygons of found.json" in metrics["notes"][1]


@pytest.mark.parametrize("polygon", [[1, 2, 3], "1 2", [0, 0, 5, 0, 5, float("nan"), 0, 5], [[1, 2], 3], ["a"] * 8])
def test_a_bad_polygon_is_named(tmp_path, capsys, polygon):
    labels, found = write_case(tmp_path, [], [])
    found.write_text(json.dumps([dict(image_id=1, category_id=1, polygon=polygon, score=1)]))
    assert "found.json, detection 1: " in error_of(command("evaluate", labels, found, "--oriented"), capsys)
