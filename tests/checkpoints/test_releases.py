"""The files that release 0.3.0 wrote still open whole. `boxes.json` has what that release found in `scene.png`."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from commands import command, error_of, quick_train
from super_mamba import Detector
from super_mamba.labels.coco_file import read_split, split_json

RELEASE = Path(__file__).parents[1] / "fixtures/release_0.3.0"


@pytest.mark.parametrize("name", ["best.pth", "last.pth", "model.onnx"])
def test_a_model_finds_the_same_boxes(name):
    found = Detector(RELEASE / name, "cpu", 0.1, "fp32")(RELEASE / "scene.png")[0].pred_instances
    expected = torch.tensor(json.loads((RELEASE / "boxes.json").read_text())[name])
    torch.testing.assert_close(
        torch.column_stack([found.bboxes, found.scores, found.labels]), expected, atol=0.01, rtol=0
    )


def test_a_run_is_tested_and_resumed(scenes, tmp_path):
    for name in "best.pth", "last.pth":
        shutil.copy(RELEASE / name, tmp_path)
    places = "--data", scenes, "--work-dir", tmp_path
    assert command("test", "super-mamba_n", tmp_path / "best.pth", *places) == 0
    assert json.loads((tmp_path / "metrics.json").read_text())["mAP"] == pytest.approx(0.823, abs=0.03)
    assert quick_train(scenes, tmp_path, "--resume", "--epochs", 61) == 0
    assert torch.load(tmp_path / "last.pth")["loop"]["iter"] == 488


def test_a_checkpoint_brings_its_layers_and_the_config_the_recipe(scenes, tmp_path):
    recipe = "model.backbone.frozen_stages=1", "model.bbox_head.loss_cls.loss_weight=3", "model.test_cfg.max_per_img=7"
    words = *recipe, "--fine-tune", RELEASE / "best.pth", "--epochs", 1
    assert quick_train(scenes, tmp_path, *words, config="super-mamba_n_pgi") == 0
    model = torch.load(tmp_path / "last.pth")["config"]["model"]
    assert (model["backbone"]["widths"], model["auxiliary"]["in_channels"]) == ([8, 16, 16, 16], [16, 16, 16])
    assert (model["backbone"]["frozen_stages"], model["bbox_head"]["loss_cls"]["loss_weight"]) == (1, 3)
    assert model["test_cfg"]["max_per_img"] == 7


def test_a_checkpoint_is_tested_under_any_of_our_configs(scenes, tmp_path):
    assert command("test", "yolov5_n", RELEASE / "best.pth", "--data", scenes, "--work-dir", tmp_path) == 0
    assert json.loads((tmp_path / "metrics.json").read_text())["mAP"] == pytest.approx(0.823, abs=0.03)


def test_an_option_that_would_change_its_layers_is_refused(scenes, tmp_path, capsys):
    status = quick_train(scenes, tmp_path, "model.backbone.stem_width=6", "--fine-tune", RELEASE / "best.pth")
    assert "model.backbone.stem_width cannot be changed" in error_of(status, capsys)


def test_a_label_file_is_read_whole():
    split = read_split(RELEASE / "labels.json")
    written = split_json(RELEASE, split.scenes, list(split.category_ids), split.info)
    assert json.loads(written) == json.loads((RELEASE / "labels.json").read_text())
