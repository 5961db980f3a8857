"""With no options, the scale, the crops, the levels, the budget and the starting weights go by the data."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

from commands import command, error_of
from super_mamba.checkpoints.format import read_checkpoint
from super_mamba.datasets.jitter import ThermalJitter
from super_mamba.datasets.scaling import choose_crop_size, choose_scale
from super_mamba.datasets.transforms import CropAroundObject, LoadImage
from super_mamba.engine import loop
from super_mamba.labels.scenes import Box, Scene, Split
from super_mamba.weights import BASE_WEIGHTS


@pytest.mark.parametrize(
    ("sides", "scale", "crop"),
    [
        (dict(a=[20] * 9, b=[130]), 1, 256),
        (dict(a=[7] * 100), 2, 256),
        (dict(a=[1] * 100), 4, 256),
        (dict(a=[13] * 100), 1, 256),
        (dict(a=[7] * 50, b=[40] * 50), 2, 256),
        (dict(a=[7] * 2, b=[40] * 98), 1, 256),
        (dict(a=[7] * 90, b=[100] * 10), 1.28, 256),
        (dict(a=[8] * 90 + [700] * 10), 1, 640),
        (dict(a=[16] * 90 + [400] * 10), 0.5, 384),
        (dict(a=[6] * 2, b=[512] * 98), 1, 640),
        (dict(a=[3] + [512] * 99), 0.25, 256),
    ],
)
def test_the_scale_and_the_crop_suit_the_objects(sides, scale, crop):
    boxes = [Box((0, 0, side, side), name) for name in sides for side in sides[name]]
    split = Split(Path("x"), [Scene(Path("x"), 999, 999, boxes)], {}, {})
    assert (choose_scale(split), choose_crop_size(split, scale)) == (scale, crop)


def test_a_crop_enlarges_its_own_patch_and_boxes():
    image = np.zeros((400, 400), np.uint8)
    image[200:205, 100:106] = 255
    labels = dict(gt_bboxes=np.float32([[100, 200, 106, 205]]), gt_bboxes_labels=[0], gt_ignore_flags=[False])
    loaded = LoadImage(before_crop=True, bands=1, scale=3)(dict(labels, img=image))
    assert loaded["img"].shape == (400, 400, 1)
    crop = CropAroundObject(64, zoom=(1, 1), object_share=1)(loaded)
    rows, columns, _ = (crop["img"] > 127).nonzero()
    np.testing.assert_allclose(crop["gt_bboxes"][0, 2:] - crop["gt_bboxes"][0, :2], (18, 15), atol=1e-4)
    np.testing.assert_allclose(
        crop["gt_bboxes"][0], [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1
    )


@pytest.mark.parametrize(("images", "epochs"), [(50, 495), (2029, 78), (100_000, 11), (10**8, 3)])
def test_the_budget_grows_more_slowly_than_the_data(images, epochs):
    assert loop.default_epochs(images) == epochs


def train(data, folder, *words, config="super-mamba_n"):
    options = "--cfg-options", "train_dataloader.batch_size=2", "default_hooks.logger.interval=2"
    return command("train", config, "--data", data, "--work-dir", folder, *options, *words)


def test_a_run_with_no_options_says_what_it_chose(scenes, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(loop, "default_epochs", lambda samples: samples // 32)
    assert train(scenes, tmp_path) == 0
    printed = capsys.readouterr().out
    assert "--cfg-options scale=1 train_dataloader.dataset.pipeline.2.size=256\n" in printed
    assert "2 epochs are 64 steps, which will take about" in printed
    assert (printed.count("val at step"), printed.count(BASE_WEIGHTS)) == (1, 1)
    assert torch.load(tmp_path / "best.pth")["meta"]["best_metrics"]["mAP50"] > 0.7


@pytest.mark.parametrize(
    ("config", "words", "is_warm"),
    [
        ("super-mamba_n_pgi", [], True),
        ("super-mamba_n", ["model.bbox_head.head_module.featmap_strides=8,16,32"], True),
        ("super-mamba_n", ["--from-scratch"], False),
        ("super-mamba_n", ["model.backbone.sam=True"], False),
        ("yolov8_n", [], False),
    ],
)
def test_the_base_weights_are_taken_where_they_fit(scenes, tmp_path, config, words, is_warm):
    assert train(scenes, tmp_path, *words, "--max-time", 0.0001, config=config) == 0
    learned = set(torch.load(tmp_path / "last.pth")["training_images"])
    assert learned.issuperset(read_checkpoint(BASE_WEIGHTS)["training_images"]) == is_warm


def test_large_objects_get_a_coarser_level_that_outlasts_resuming(scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    labels = json.loads((data / "train.json").read_text())
    for annotation in labels["annotations"][::10]:
        annotation["bbox"] = [10, 10, 170, 100]
    (data / "train.json").write_text(json.dumps(labels))
    for words in ["--max-time", 0.0001], ["--resume", "--max-time", 0.05]:
        assert train(data, tmp_path, "scale=1", *words) == 0
        config = torch.load(tmp_path / "last.pth")["config"]
        assert config["model"]["bbox_head"]["head_module"]["featmap_strides"] == [8, 16, 32]
        assert config["train_dataloader"]["dataset"]["pipeline"][2]["size"] == 320


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("scale=0", "scale is 0"),
        ("scale=2 longest_side=64", "scale is 2"),
        ("--from-scratch --fine-tune x", "cannot go"),
    ],
)
def test_options_that_contradict_are_refused(scenes, tmp_path, capsys, words, message):
    assert message in error_of(train(scenes, tmp_path, *words.split()), capsys)


@pytest.mark.parametrize("bands", [1, 3])
def test_thermal_jitter(bands):
    np.random.seed(0)
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16, 1).repeat(bands, 2)

    def levels(*shares):
        return ThermalJitter(*shares)(dict(img=ramp))["img"].reshape(256, bands).astype(int)

    assert (np.diff(levels(1, 0, 0, 0), axis=0) <= 0).all() and np.ptp(levels(1, 0, 0, 0)) == 255
    assert (np.diff(levels(0, 0, 1, 0), axis=0) >= 0).all()
    assert np.ptp(levels(0, 0, 0, 1)) < 255
    assert np.ptp(levels(0, 1, 0, 0), axis=1).any() == (bands == 3)


def test_what_load_image_states_is_not_replaced_by_the_datas_own(scenes, tmp_path, capsys):
    step = "train_dataloader.dataset.pipeline.0"
    stated = f"{step}.bands=3", f"{step}.scale=0.5", f"{step}.stretch_gain=30"
    assert train(scenes, tmp_path / "a", *stated, "--max-time", 0.0001) == 0
    stored = torch.load(tmp_path / "a/best.pth")["preprocessing"]
    assert (stored["bands"], stored["scale"], stored["stretch_gain"]) == (3, 0.5, 30)
    assert "scale=" not in capsys.readouterr().out
    assert "Give one of them" in error_of(train(scenes, tmp_path / "b", *stated, "scale=2"), capsys)
    assert "the model takes 5" in error_of(train(scenes, tmp_path / "b", f"{step}.bands=5"), capsys)
