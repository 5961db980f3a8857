"""Oriented boxes from labels to map, as users meet them."""

import json

import cv2
import numpy as np
import pytest
import rasterio
import rasterio.warp
import shapely
import torch
from mmdet.apis import inference_detector, init_detector
from mmdet.registry import DATASETS
from PIL import Image

from commands import SMALL_CROPS, command, error_of, quick_train
from oriented_boxes import assert_same_quads, ious, rectangle
from super_mamba import Detector
from super_mamba.configs import shipped_configs
from super_mamba.labels.coco_file import write_split
from super_mamba.labels.scenes import Scene, polygon_box
from super_mamba.structures.rectangles import to_quads
from super_mamba.weights import BASE_WEIGHTS

CONFIG = "super-mamba_n_obb"


def picture_of(quads, width, height):
    """Bright rectangles, drawn large and shrunk so that their edges are exact."""
    large = np.full((4 * height, 4 * width), 30, np.uint8)
    for quad in quads:
        cv2.fillPoly(large, [(16 * (4 * quad - 0.5)).round().astype(np.int32)], 230, shift=4)
    return cv2.resize(large, (width, height), interpolation=cv2.INTER_AREA)


def write_scene(path, quads, width, height):
    Image.fromarray(picture_of(quads, width, height)).save(path)
    return Scene(path, width, height, [polygon_box(quad.ravel().tolist(), "ship") for quad in quads])


def random_ships(random, columns, rows):
    """Thin ones and squares, at any angle."""
    centres = [(64 * x + 32, 64 * y + 32) for x in range(columns) for y in range(rows)]
    sizes = [(40, 9), (22, 22), (30, 14)]
    return np.array(
        [
            rectangle(*(x + random.uniform(-8, 8, 2)), *sizes[random.integers(3)], random.uniform(0, 180))
            for x in centres
        ]
    )


@pytest.fixture(scope="module")
def harbours(tmp_path_factory):
    folder = tmp_path_factory.mktemp("harbours")
    random = np.random.default_rng(0)
    for split, count in dict(train=32, val=4).items():
        scenes = [write_scene(folder / f"{split}{n}.png", random_ships(random, 3, 3), 192, 192) for n in range(count)]
        write_split(folder / f"{split}.json", scenes, ["ship"])
    return folder


@pytest.fixture(scope="module")
def weights(harbours, tmp_path_factory):
    folder = tmp_path_factory.mktemp("oriented")
    words = "--data", harbours, "--work-dir", folder, "--epochs", 70, "--cfg-options", *SMALL_CROPS
    assert command("train", CONFIG, *words) == 0
    return folder / "best.pth"


def quads_in(path):
    return np.reshape([entry["polygon"] for entry in json.loads(path.read_text())], (-1, 4, 2))


def test_it_starts_from_the_base_weights_and_learns_angles(weights):
    checkpoint = torch.load(weights)
    assert checkpoint["config"]["fine_tune"] == BASE_WEIGHTS
    assert checkpoint["meta"]["best_metrics"]["mAP75"] > 0.85


def test_predict_evaluate_and_test_agree(weights, harbours, tmp_path):
    assert command("test", "super-mamba_n", weights, "--data", harbours, "--work-dir", tmp_path / "test") == 0
    assert command("predict", weights, *harbours.glob("val*.png"), "--out", tmp_path, "--score-thr", 0.001) == 0
    found = tmp_path / "predictions.json"
    assert command("evaluate", harbours / "val.json", found, "--oriented", "--out", tmp_path) == 0
    ours, tested = (json.loads((x / "metrics.json").read_text())["mAP"] for x in (tmp_path, tmp_path / "test"))
    assert ours == tested == torch.load(weights)["meta"]["best_metrics"]["mAP"]
    bounds = [[x, y, x + w, y + h] for x, y, w, h in (entry["bbox"] for entry in json.loads(found.read_text()))]
    np.testing.assert_allclose(bounds, shapely.bounds(shapely.polygons(quads_in(found))), atol=1e-6)


def test_test_writes_task_1_files_and_pictures(weights, harbours, tmp_path):
    words = "--metric", "dota", "--tta", "--show-dir", tmp_path / "shown"
    assert command("test", CONFIG, weights, "--data", harbours, "--work-dir", tmp_path, *words) == 0
    assert json.loads((tmp_path / "metrics.json").read_text())["mAP50"] > 0.9
    assert len((tmp_path / "Task1_ship.txt").read_text().splitlines()[0].split()) == 10
    assert len(list((tmp_path / "shown").glob("*.jpg"))) == 4


def test_every_runtime_gives_the_same_rectangles(weights, harbours, tmp_path):
    image = harbours / "val0.png"
    assert command("export", weights, "--out", tmp_path / "model.onnx") == 0
    expected = Detector(weights, precision="fp32")(image)[0].pred_instances
    assert len(expected) == 9
    assert_same_quads(to_quads(expected.rboxes.numpy()), expected.polygons, 1e-3)
    stock = inference_detector(init_detector(shipped_configs()[CONFIG], str(weights), device="cpu"), str(image))
    for sample, least in (Detector(weights)(image)[0], 0.95), (Detector(tmp_path / "model.onnx")(image)[0], 0.999):
        assert ious(expected.polygons, sample.pred_instances.polygons).max(1).min() > least
    assert ious(expected.polygons, stock.pred_instances.polygons).max(1).min() > 0.999


def test_a_sliced_map_has_true_corners(weights, tmp_path):
    ships = random_ships(np.random.default_rng(1), 6, 5)
    place = dict(crs="EPSG:32631", transform=rasterio.Affine(2, 0, 500_000, 0, -2, 5_000_000))
    with rasterio.open(tmp_path / "port.tif", "w", "GTiff", 384, 320, 1, dtype="uint8", **place) as file:
        file.write(picture_of(ships, 384, 320), 1)
    assert command("predict", weights, tmp_path / "port.tif", "--out", tmp_path / "out", "--slice", 128) == 0
    found = quads_in(tmp_path / "out/predictions.json")
    assert len(found) == 30 and ious(ships, found).max(1).min() > 0.65
    features = json.loads((tmp_path / "out/port.tif.geojson").read_text())["features"]
    rings = [rasterio.warp.transform_geom("EPSG:4326", place["crs"], x["geometry"])["coordinates"][0] for x in features]
    assert_same_quads((np.array(rings)[:, :4] - (500_000, 5_000_000)) / (2, -2), found, 0.02)


def test_a_scene_with_no_data_has_no_polygons(weights):
    assert Detector(weights)(np.full((40, 40), np.nan, np.float32))[0].pred_instances.polygons.shape == (0, 4, 2)


def test_upright_labels_are_refused(weights, scenes, harbours, tmp_path, capsys):
    assert "is its own upright box" in error_of(quick_train(scenes, tmp_path, config=CONFIG), capsys)
    labels = json.loads((harbours / "val.json").read_text())
    labels["annotations"] = [dict(x, segmentation=[]) for x in labels["annotations"]]
    labels["images"] = [dict(x, file_name=str(harbours / x["file_name"])) for x in labels["images"]]
    (tmp_path / "val.json").write_text(json.dumps(labels))
    status = command("test", CONFIG, weights, "--data", tmp_path, "--work-dir", tmp_path)
    assert "is its own upright box" in error_of(status, capsys)


def test_the_same_files_and_weights_start_an_upright_model(weights, harbours, tmp_path):
    assert quick_train(harbours, tmp_path, "--fine-tune", weights, "--epochs", 1) == 0
    assert torch.load(tmp_path / "best.pth")["meta"]["best_metrics"]["mAP50"] > 0.9
    assert "polygons" not in Detector(tmp_path / "best.pth")(harbours / "val0.png")[0].pred_instances


LOAD = dict(type="LoadOrientedAnnotations")
CROP = dict(type="CropAroundObject", size=96, zoom=(0.3, 1.5), object_share=0.5, rotate=0.8)
FLIP = dict(type="RandomFlip", prob=0.9, direction=["horizontal", "vertical", "diagonal"])
STOCK = [
    dict(type="Resize", scale=(150, 150), keep_ratio=True),
    FLIP,
    dict(type="RandomAffine", max_rotate_degree=180, max_shear_degree=0, border_val=(30, 30, 30)),
    dict(type="RandomCrop", crop_size=(90, 90), allow_negative_crop=True),
]


@pytest.mark.parametrize(
    ("dataset", "pipeline"),
    [
        ("LabelledImages", [dict(type="LoadImage", bands=1), LOAD, CROP]),
        ("LabelledImages", [dict(type="LoadImage", scale=1.5), LOAD, FLIP, CROP]),
        ("CocoDataset", [dict(type="LoadImageFromFile"), LOAD, *STOCK]),
    ],
)
def test_a_box_follows_its_pixels_when_moved_and_cut(tmp_path, dataset, pipeline):
    scenes = [write_scene(tmp_path / f"{n}.png", [rectangle(110, 90, 120, 30, 15 * n)], 200, 200) for n in range(12)]
    write_split(tmp_path / "a.json", scenes, ["ship"])
    files = dict(ann_file=str(tmp_path / "a.json"), data_prefix=dict(img=str(tmp_path)))
    samples = DATASETS.build(dict(files, type=dataset, metainfo=dict(classes=["ship"]), pipeline=pipeline))
    np.random.seed(0)
    for sample in (samples[index % 12] for index in range(60)):
        is_bright = sample["img"][..., 0] > 130
        y, x = np.indices(is_bright.shape) + 0.5
        polygon = shapely.union_all(shapely.polygons(sample["gt_bboxes"].numpy().reshape(-1, 4, 2)))
        assert not (is_bright & ~shapely.contains_xy(polygon.buffer(1), x, y)).any()
        assert is_bright[shapely.contains_xy(polygon.buffer(-1), x, y)].all()
