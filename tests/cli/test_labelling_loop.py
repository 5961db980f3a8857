"""Steering a prediction, writing it as labels, and auditing labels."""

import json

import cv2
import numpy as np
import pytest
import rasterio
import tifffile
import torch
from PIL import Image
from torchvision.ops import box_iou

import super_mamba
from commands import command, quick_train
from geotiffs import PLACE, write_geotiff
from label_files import converted
from super_mamba import Detector
from super_mamba.errors import InputError
from super_mamba.evaluation.label_errors import compare
from super_mamba.labels.coco_file import read_split, write_split
from super_mamba.labels.scenes import Box, Scene
from super_mamba.media.preprocessing import Preprocessing, View
from super_mamba.media.rasters import ArrayRaster
from super_mamba.slicing.detection import merge
from super_mamba.slicing.settings import MERGES, Slicing
from super_mamba.structures import Instances
from video_files import write_video


@pytest.fixture(scope="module")
def weights(trained):
    return trained / "best.pth"


@pytest.fixture(scope="module")
def grey(scenes):
    return np.array(Image.open(scenes / "images/val_0000.png"))


@pytest.fixture(scope="module")
def mapped_weights(weights, tmp_path_factory):
    """The weights, as if they had been trained on pixels of half a metre."""
    checkpoint = torch.load(weights)
    checkpoint["preprocessing"]["gsd_range"] = [0.5, 0.5]
    torch.save(checkpoint, path := tmp_path_factory.mktemp("mapped") / "best.pth")
    return path


def found(model, source, **settings):
    return Detector(model, **settings)(source)[0].pred_instances


def twice(picture):
    return picture.repeat(2, 0).repeat(2, 1)


def test_only_the_chosen_classes_are_reported_and_scored(weights, scenes, grey, tmp_path):
    plain = found(weights, grey)
    cars = found(weights, grey, only_classes=["CAR"])
    assert 0 < len(cars) < len(plain)
    assert cars.bboxes.equal(plain.bboxes[plain.labels == 1])
    scores = [
        super_mamba.test("super-mamba_n", weights, scenes, work_dir=tmp_path, only_classes=x) for x in (None, "car")
    ]
    assert scores[1]["mAP"] == pytest.approx(scores[0]["AP/car"])


def test_agnostic_gives_an_object_one_box(weights, grey):
    def doubles(**settings):
        boxes = found(weights, grey, score_thr=0.002, **settings).bboxes
        return int((box_iou(boxes, boxes).triu(1) > 0.6).sum())

    assert doubles(agnostic=True) == 0 < doubles()


@pytest.mark.parametrize("method", MERGES)
def test_agnostic_merges_tiles_that_disagree_on_the_class(method):
    by_tile = {
        0: Instances.of([[80, 10, 100, 30]], [0], scores=[0.6]),
        1: Instances.of([[80, 10, 110, 30]], [1], scores=[0.9]),
    }
    windows = np.array([[0, 0, 100, 100], [70, 0, 170, 100]])
    assert len(merge(by_tile, windows, Slicing(merge=method))) == 2
    merged = merge(by_tile, windows, Slicing(merge=method), agnostic=True)
    assert (merged.boxes.tolist(), merged.labels.tolist()) == ([[80, 10, 110, 30]], [1])


@pytest.mark.parametrize("as_pages", [False, True])
def test_bands_are_chosen_from_the_file(weights, scenes, grey, tmp_path, as_pages):
    bands = np.stack([255 - grey, grey.T[:1, :1] + 0 * grey, grey, grey // 2, grey // 3])
    tifffile.imwrite(tmp_path / "a.tif", bands, photometric="minisblack", planarconfig=None if as_pages else "separate")
    assert found(weights, tmp_path / "a.tif", bands=[3]).bboxes.equal(found(weights, grey).bboxes)
    first = read_split(scenes / "val.json").scenes[0]
    write_split(
        tmp_path / "val.json", [Scene(tmp_path / "a.tif", first.width, first.height, first.boxes)], ["person", "car"]
    )
    assert super_mamba.test("super-mamba_n", weights, tmp_path, work_dir=tmp_path / "out", bands=[3])["mAP50"] > 0.7


def test_chosen_bands_keep_their_order_and_the_files_transparency():
    pixels = np.tile(np.uint8([1, 2, 3, 255]), (4, 4, 1))
    pixels[:2, :, 3] = 0
    view = View(Preprocessing(file_bands=[3, 2, 1]), ArrayRaster(pixels))
    assert view.whole()[3, 3].tolist() == [3, 2, 1]
    assert [view.read((0, top, 4, top + 2))[1] for top in (0, 2)] == [False, True]


def test_zoom_and_ground_resolution_bring_a_source_to_the_models_scale(weights, mapped_weights, grey, tmp_path):
    expected = 2 * found(weights, grey).bboxes
    # Web Mercator's metres are half as long at 60 degrees north.
    place = dict(crs="EPSG:3857", transform=rasterio.Affine(0.4992, 0, 0, 0, -0.4992, 8_399_738))
    fine = write_geotiff(tmp_path / "fine.tif", twice(grey), **place)
    for model, source, settings in [
        (weights, twice(grey), dict(zoom=0.5)),
        (mapped_weights, twice(grey), dict(gsd=0.25)),
        (mapped_weights, fine, {}),
        (mapped_weights, fine, dict(gsd=3)),
    ]:
        torch.testing.assert_close(found(model, source, **settings).bboxes, expected)


def test_a_huge_tile_is_shrunk_a_square_at_a_time(grey, monkeypatch):
    view = View(Preprocessing(1, 0.5), ArrayRaster(np.tile(twice(grey), (2, 2))))
    window = 100, 50, 1400, 1250
    expected = view.tile(window)
    monkeypatch.setattr("super_mamba.media.preprocessing.MAX_PICTURE_PIXELS", 1)
    np.testing.assert_equal(view.tile(window), expected)


@pytest.mark.parametrize(("gsd", "scale"), [(0.1, 0.5), (0.3, 1), (0.42, 1), (1.2, 3)])
def test_a_resolution_within_the_training_range_is_kept(gsd, scale):
    assert Preprocessing(gsd_range=[0.2, 0.4]).at_ground_resolution(gsd, "a").scale == pytest.approx(scale)


def test_training_remembers_the_ground_resolution(grey, tmp_path):
    rows = "imagesource:GoogleEarth\r\ngsd:0.25\r\n10 10 30 10 30 30 10 30 ship 0\r\n"
    for split in "train", "val":
        (tmp_path / split).mkdir()
        (tmp_path / split / "a.txt").write_text(rows)
        Image.fromarray(grey).save(tmp_path / split / "a.png")
    assert command("convert", "dota", tmp_path, tmp_path / "data") == 0
    assert quick_train(tmp_path / "data", tmp_path / "run", "--epochs", 1) == 0
    assert Detector(tmp_path / "run/best.pth").preprocessing.gsd_range == [0.25, 0.25]


def test_geojson_has_sizes_in_metres_and_converts_back(weights, grey, tmp_path):
    (tmp_path / "in").mkdir()
    source = write_geotiff(tmp_path / "in/a.tif", grey, transform=PLACE["transform"] @ rasterio.Affine.rotation(30))
    assert command("predict", weights, source, "--out", tmp_path / "out", "--no-draw") == 0
    entries = [x["properties"] for x in json.loads((tmp_path / "out/a.tif.geojson").read_text())["features"]]
    sizes = np.sort([entry["bbox"][2:] for entry in entries]) / 2
    np.testing.assert_allclose([[x["width_m"], x["length_m"]] for x in entries], sizes, atol=0.02)
    (scene,) = converted("geo", tmp_path / "out/a.tif.geojson", images=[tmp_path / "in"]).scenes()
    assert [box.name for box in scene.boxes] == [entry["category_name"] for entry in entries]
    np.testing.assert_allclose([box.corners[:2] for box in scene.boxes], [x["bbox"][:2] for x in entries], atol=0.02)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(only_classes="car,ship"), "'ship' is not one of person, car"),
        (dict(only_classes=[]), "No class is chosen"),
        (dict(bands=[1, 2]), "2 bands are chosen, and the model takes 1"),
        (dict(bands=[2]), "has 1 band, so no band 2"),
        (dict(bands=[0]), "whole numbers from 1"),
        (dict(zoom=100), "from 0.01 to 16"),
        (dict(gsd=0.1), "unknown ground resolution"),
    ],
)
def test_steering_that_cannot_be_honoured_is_refused(weights, grey, settings, message):
    with pytest.raises(InputError, match=message):
        found(weights, grey, **settings)


def test_labels_of_photos_and_a_video_come_back_through_convert(weights, grey, tmp_path):
    (photos := tmp_path / "in").mkdir()
    for name, picture in dict(a=grey, empty=np.full_like(grey, 80), gone=grey).items():
        cv2.imwrite(str(photos / f"{name}.png"), picture)
    write_video(photos / "v.mkv", [grey] * 5)
    predict = "predict", weights, photos, "--out", tmp_path / "out", "--no-draw", "--every", 3
    assert command(*predict, "--format", "yolo") == 0
    (photos / "gone.png").unlink()
    assert command(*predict, "--format", "coco,YOLO,voc", "--format", "dota,csv") == 0
    assert not list(tmp_path.rglob("gone*"))
    expected = [x["bbox"][:2] for x in json.loads((tmp_path / "out/predictions.json").read_text())]
    for name in "coco", "yolo", "voc", "dota", "csv":
        images = [photos, tmp_path / "out/labels/frames"]
        scenes = sorted(
            converted(name, tmp_path / "out/labels" / name, images=images).scenes(), key=lambda x: x.path.name
        )
        assert [bool(scene.boxes) for scene in scenes] == [True, False, True, True]
        np.testing.assert_allclose([box.corners[:2] for x in scenes for box in x.boxes], expected, atol=0.02)


def test_the_audit_puts_planted_errors_first_and_lists_duplicates(weights, scenes, tmp_path):
    val = read_split(scenes / "val.json").scenes
    train = read_split(scenes / "train.json").scenes[:4]
    first, second, third = (next(box for box in scene.boxes if box.name == "car") for scene in val[:3])
    val[0].boxes.remove(first)
    second.name = "person"
    left, top, right, bottom = third.corners
    third.corners = left + (right - left) / 2, top, right + (right - left) / 2, bottom
    train[0].boxes.append(Box((56, 56, 66, 72), "person"))
    Image.open(val[4].path).save(tmp_path / "copy.jpg")
    train.append(Scene(tmp_path / "copy.jpg", val[4].width, val[4].height, val[4].boxes))
    for name, own in dict(train=train, val=val).items():
        write_split(tmp_path / f"{name}.json", own, ["car", "person"])
    assert command("audit", weights, "--data", tmp_path, "--out", tmp_path / "out") == 0
    entries = json.loads((tmp_path / "out/audit.json").read_text())[:4]
    expected = dict(
        missing="val_0000.png", wrong_class="val_0001.png", misplaced="val_0002.png", spurious="train_0000.png"
    )
    assert {entry["kind"]: entry["file_name"].rpartition("/")[2] for entry in entries} == expected
    assert {path.stem for path in (tmp_path / "out").glob("*.jpg")} == expected.keys()
    _, row = (tmp_path / "out/duplicates.csv").read_text().splitlines()
    assert "val_0004.png,train,copy.jpg" in row


def test_crowds_and_ignored_regions_accuse_nobody():
    truth = Instances.of([[0, 0, 10, 20], [6, 0, 16, 20], [50, 0, 90, 40]], [0, 1, 0], ignored=[False, False, True])
    detections = Instances.of([[0, 0, 10, 20], [6, 0, 16, 20], [60, 5, 70, 25]], [0, 1, 0], scores=[0.9, 0.8, 0.7])
    assert compare(truth, detections)[0] == []
