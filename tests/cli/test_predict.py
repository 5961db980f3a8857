"""Every kind of source, and what `predict` writes for it."""

import json
import shutil

import cv2
import numpy as np
import pytest
import rasterio.warp
import torch
from PIL import Image
from torchvision.ops import box_iou

from commands import command, error_of, quick_train
from geotiffs import PLACE, write_geotiff
from super_mamba import Detector
from super_mamba.errors import InputError
from super_mamba.labels.coco_file import read_split, write_split
from super_mamba.labels.scenes import Box, Scene
from super_mamba.media.images import PillowFile
from super_mamba.media.sources import InputSearch


@pytest.fixture(scope="module")
def weights(trained):
    return trained / "best.pth"


@pytest.fixture(scope="module")
def detector(weights):
    return Detector(weights)


@pytest.fixture(scope="module")
def greys(scenes):
    return [np.array(Image.open(path)) for path in sorted(scenes.glob("images/val_*"))]


def records_in(folder):
    return json.loads((folder / "predictions.json").read_text())


def write_video(path, greys, codec="FFV1"):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 12, greys[0].shape[::-1])
    for grey in greys:
        writer.write(np.dstack([grey] * 3))
    writer.release()
    return path


def test_sliced_test_and_predict_score_alike_on_a_whole_scene(weights, scenes, greys, tmp_path):
    boxes = [
        Box(tuple(np.add(box.corners, (384 * index, 0) * 2).tolist()), box.name)
        for index, scene in enumerate(read_split(scenes / "val.json").scenes)
        for box in scene.boxes
    ]
    Image.fromarray(np.hstack(greys)).save(path := tmp_path / "strip.png")
    write_split(tmp_path / "val.json", [Scene(path, 384 * 6, 320, boxes)], ["person", "car"])
    options = "--slice", 200, "--overlap", 0.1, "--precision", "fp32"
    assert command("test", "super-mamba_n", weights, "--data", tmp_path, "--work-dir", tmp_path / "a", *options) == 0
    assert command("predict", weights, path, "--out", tmp_path / "b", "--score-thr", 0.001, *options) == 0
    assert json.loads((tmp_path / "a/metrics.json").read_text())["mAP50"] > 0.7
    tested, predicted = ([(*x["bbox"], x["score"]) for x in records_in(tmp_path / name)[:50]] for name in "ab")
    np.testing.assert_allclose(tested, predicted, atol=0.011)


def test_a_runs_slicing_holds_in_validation_testing_and_prediction(weights, scenes, tmp_path):
    options = f"load_from={weights}", "slicing.size=128", "slicing.merge=nms", "--max-time", 0.001
    assert quick_train(scenes, tmp_path, *options) == 0
    best = torch.load(tmp_path / "best.pth")["meta"]["best_metrics"]["mAP"]
    for name, words in {"stored": [], "whole": ["--slice", 999]}.items():
        places = "--data", scenes, "--work-dir", tmp_path / name
        assert command("test", "super-mamba_n", tmp_path / "best.pth", *places, *words) == 0
        score = json.loads((tmp_path / name / "metrics.json").read_text())["mAP"]
        assert (score == pytest.approx(best, abs=1e-6)) == (name == "stored")
    slicing = Detector(tmp_path / "best.pth", slicing=dict(size=256)).predictor.slicing
    assert (slicing.size, slicing.merge) == (256, "nms")


def test_a_picture_gives_the_same_boxes_by_every_route(weights, greys, tmp_path):
    detector, grey = Detector(weights, slicing=dict(size=256)), greys[0]
    (folder := tmp_path / "Flight [1]").mkdir()
    Image.fromarray(grey).save(folder / "A b.PNG")
    write_geotiff(folder / "geo.tif", grey)
    write_video(folder / "clip.avi", [grey])
    samples = detector([grey, folder, f"{folder}/*.tif", folder / "A b.PNG"])
    assert [sample.get("frame") for sample in samples] == [None, None, 0, None, None, None]
    assert len(samples[0].pred_instances) > 2
    torch.testing.assert_close([x.pred_instances.bboxes for x in samples], [samples[0].pred_instances.bboxes] * 6)


def test_a_geotiff_gives_geojson(weights, greys, tmp_path):
    path = write_geotiff(tmp_path / "scene.tif", greys[0])
    assert command("predict", weights, path, "--out", tmp_path / "out") == 0
    features = json.loads((tmp_path / "out/scene.tif.geojson").read_text())["features"]
    for feature, record in zip(features, records_in(tmp_path / "out"), strict=True):
        assert feature["properties"].items() > record.items()
    on_map = rasterio.warp.transform_geom("EPSG:4326", PLACE["crs"], features[0]["geometry"])
    left, top, _, _ = features[0]["properties"]["bbox"]
    assert on_map["coordinates"][0][0] == pytest.approx((500_000 + left / 2, -top / 2), abs=0.01)


def test_a_video_gives_a_drawn_video_and_boxes_by_frame(weights, detector, greys, tmp_path):
    paths = [write_video(tmp_path / name, greys[:3]) for name in ("a %d.avi", "b.mkv")]
    assert command("predict", weights, *paths, "--out", tmp_path / "out") == 0
    assert {file.name for file in tmp_path.glob("out/[!.]*")} == {"a %d.avi.mp4", "b.mkv.mp4", "predictions.json"}
    drawn = cv2.VideoCapture(str(tmp_path / "out/b.mkv.mp4"))
    assert (drawn.get(cv2.CAP_PROP_FRAME_COUNT), drawn.get(cv2.CAP_PROP_FPS)) == (3, 12)
    assert np.ptp(drawn.read()[1], axis=2).max() > 50  # colour on a grey video
    for number, sample in enumerate(detector(greys[:3])):
        found = [x["score"] for x in records_in(tmp_path / "out") if (x["file_name"], x["frame"]) == ("b.mkv", number)]
        assert found == pytest.approx(sample.pred_instances.scores.tolist(), abs=1e-5)


def test_bad_videos_and_scenes_are_named_and_the_rest_are_done(weights, greys, tmp_path, capfd):
    for path in write_video(tmp_path / "cut.avi", greys), write_video(tmp_path / "cut.mp4", greys, "mp4v"):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile cut.avi\n")
    content = write_geotiff(tmp_path / "spoilt.tif", greys[0], compress="deflate").read_bytes()
    (tmp_path / "spoilt.tif").write_bytes(content[:-3000] + bytes(3000))
    Image.fromarray(greys[0]).save(tmp_path / "z.png")
    assert command("predict", weights, tmp_path, "--out", tmp_path / "out") == 1
    _, *lines = capfd.readouterr().err.splitlines()
    assert [line.split()[0].rpartition("/")[2] for line in lines] == ["cut.avi", "cut.mp4", "list.mp4", "spoilt.tif"]
    assert {record["file_name"] for record in records_in(tmp_path / "out")} == {"cut.avi", "z.png"}


def test_each_image_is_decoded_once_and_keeps_its_own_picture(weights, greys, tmp_path, monkeypatch):
    decoded, decode = [], PillowFile._pixels
    monkeypatch.setattr(PillowFile, "_pixels", lambda file: decoded.append(file._path.name) or decode(file))
    for name in ("x.png", "x.png.jpg"):
        Image.fromarray(greys[0]).save(tmp_path / name)
    assert command("predict", weights, tmp_path / "*", tmp_path / "x.png", "--out", tmp_path / "out") == 0
    assert decoded == ["x.png", "x.png.jpg"]
    assert len(list(tmp_path.glob("out/*.jpg"))) == 2


def test_pairs(scenes, tmp_path, capsys):
    colour, infrared = tmp_path / "colour", shutil.copytree(scenes / "images", tmp_path / "infrared")
    colour.mkdir()
    for name in ("train", "val"):
        split = read_split(scenes / f"{name}.json").scenes[:2]
        for scene in split:
            scene.path, scene.partner = colour / f"{scene.path.stem}.bmp", infrared / scene.path.name
            Image.open(scene.partner).rotate(180).convert("RGB").save(scene.path)
        write_split(tmp_path / f"{name}.json", split, ["person", "car"])
    assert quick_train(tmp_path, tmp_path / "run", "--epochs", 1) == 0
    weights, out = tmp_path / "run/best.pth", tmp_path / "out"
    detector, arrays = Detector(weights, score_thr=0), [np.array(Image.open(x)) for x in (scene.path, scene.partner)]
    samples = [*detector(np.dstack(arrays)), *detector(*arrays), *detector(scene.path, infrared)]
    first, *others = (sample.pred_instances.bboxes for sample in samples)
    torch.testing.assert_close(others, [first] * 2)
    assert command("predict", weights, colour, "--infrared", infrared, "--out", out, "--score-thr", 0, "--no-draw") == 0
    left, top, width, height = next(x["bbox"] for x in records_in(out) if x["file_name"] == scene.path.name)
    assert box_iou(torch.tensor([[left, top, left + width, top + height]]), first[:1]) > 0.99
    scene.partner.unlink()
    status = command("predict", weights, colour, "--infrared", infrared, "--out", out)
    assert "val_0001.bmp has no infrared partner" in error_of(status, capsys)


def test_partners_of_one_name_go_by_their_folders(tmp_path):
    for name in ("rgb/x.png", "rgb/a/x.png", "ir/x.tif", "ir/a/X.tif"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    partners = [each.infrared for each in InputSearch().find(tmp_path / "rgb", tmp_path / "ir")]
    assert partners == [tmp_path / "ir/a/X.tif", tmp_path / "ir/x.tif"]
    (tmp_path / "ir/x.tif").unlink()
    with pytest.raises(InputError, match="no infrared partner of its own"):
        InputSearch().find(tmp_path / "rgb", tmp_path / "ir")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("nothing/*.png", "matches no images or videos"),
        ("file:///x.png", "Give a local file"),
        (np.zeros((2, 9, 9, 3)), r"is float64 \[2, 9, 9, 3\]"),
        (np.zeros((9, 9, 5)), "has 5 bands, and the model takes 1"),
        (7.5, "not float"),
    ],
)
def test_a_wrong_source_is_named(detector, source, message):
    with pytest.raises(InputError, match=message):
        detector(source)
