"""The files that release 0.3.0 wrote still open whole. `boxes.json` has what that release found in `scene.png`."""

import json
import shutil
from pathlib import Path

import pytest
import torch

from commands import command, quick_train
from super_mamba import Detector
from super_mamba.labels.coco_file import read_split, split_json

RELEASE = Path(__file__).parents[1] / "fixtures/release_0.3.0"
AS_TRAINED = [
    "model.backbone.stem_width=4",
    "model.backbone.widths=[8,16,16,16]",
    "model.neck.in_channels=[16,16,16]",
    "model.neck.out_channels=8",
    "model.bbox_head.head_module.in_channels=[8,8,8]",
    "model.bbox_head.head_module.reg_max=4",
]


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
    assert command("test", "super-mamba_n", tmp_path / "best.pth", *places, "--cfg-options", *AS_TRAINED) == 0
    assert json.loads((tmp_path / "metrics.json").read_text())["mAP"] == pytest.approx(0.823, abs=0.03)
    assert quick_train(scenes, tmp_path, *AS_TRAINED, "--resume", "--epochs", 61) == 0
    assert torch.load(tmp_path / "last.pth")["loop"]["iter"] == 488


def test_a_label_file_is_read_whole():
    split = read_split(RELEASE / "labels.json")
    written = split_json(RELEASE, split.scenes, list(split.category_ids), split.info)
    assert json.loads(written) == json.loads((RELEASE / "labels.json").read_text())
