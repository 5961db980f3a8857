"""The HIT-UAV weights on real frames, as other cameras and settings would show them."""

import cv2
import numpy as np
import pytest
import torch
from mmdet.apis import inference_detector, init_detector
from torchvision.ops import box_iou

import super_mamba
from commands import command, error_of, quick_train
from super_mamba import Detector
from super_mamba.checkpoints.format import read_checkpoint, write_checkpoint
from super_mamba.configs import shipped_configs
from super_mamba.labels.coco_file import write_split
from super_mamba.labels.scenes import Box, Scene

NAME = "super-mamba_n_hit-uav"
FORMS = {
    "black-hot": lambda frame: 255 - frame,
    "faint": lambda frame: frame // 4 + 90,
    "jet": lambda frame: cv2.applyColorMap(frame, cv2.COLORMAP_JET)[..., ::-1],
    "reversed turbo": lambda frame: cv2.applyColorMap(255 - frame, cv2.COLORMAP_TURBO)[..., ::-1],
    "16-bit": lambda frame: frame.astype(np.uint16) * 4 + 7000,
    "enlarged and black-hot": lambda frame: cv2.resize(255 - frame, None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC),
}


@pytest.fixture(scope="module")
def detector():
    return Detector(NAME, "cpu", precision="fp32")


@pytest.fixture(scope="module")
def frame(real_data):
    return cv2.imread(str(real_data / "hit-uav/JPEGImages/1_70_80_0_07741.jpg"), cv2.IMREAD_GRAYSCALE)


def share_found(expected, actual):
    """The share of the confident boxes in `expected` that `actual` has too."""
    sure = expected.bboxes[expected.scores > 0.5]
    assert len(sure) > 10
    return (box_iou(sure, actual.bboxes).amax(1) > 0.5).float().mean()


def test_they_open_whole(detector):
    assert detector.classes == ["Person", "Car", "Bicycle", "OtherVehicle"]


def test_they_find_real_objects(detector, real_data):
    found = detector(real_data / "hit-uav/JPEGImages/0_100_30_0_03280.jpg")[0].pred_instances
    labelled_cars = torch.tensor([[198.0, 105, 233, 136], [357, 82, 390, 113]])
    assert box_iou(labelled_cars, found.bboxes[(found.labels == 1) & (found.scores > 0.4)]).amax(1).min() > 0.6


@pytest.mark.parametrize("form", FORMS)
def test_another_setting_of_the_camera_gives_the_same_objects(detector, frame, form):
    changed = FORMS[form](frame)
    expected, actual = (sample.pred_instances for sample in detector([frame, changed]))
    actual.bboxes *= len(frame) / len(changed)
    assert min(share_found(expected, actual), share_found(actual, expected)) >= 0.85


def test_a_stated_polarity_is_taken_at_its_word(detector, frame):
    expected = detector(frame)[0].pred_instances
    as_black_hot, as_white_hot = (
        Detector(NAME, "cpu", precision="fp32", polarity=polarity)(255 - frame)[0].pred_instances
        for polarity in ("black-hot", "white-hot")
    )
    assert as_black_hot.bboxes.equal(expected.bboxes)
    assert (as_white_hot.scores > 0.5).sum() < (expected.scores > 0.5).sum() / 2


@pytest.mark.parametrize(
    ("model", "polarity", "cause"),
    [(NAME, "black", "white-hot or black-hot"), ("super-mamba_n_base", "black-hot", "one band")],
)
def test_a_polarity_that_cannot_be_honoured_is_refused(tmp_path, capsys, model, polarity, cause):
    cv2.imwrite(str(tmp_path / "a.png"), np.zeros((64, 64), np.uint8))
    status = command("predict", model, tmp_path / "a.png", "--out", tmp_path / "out", "--polarity", polarity)
    assert cause in error_of(status, capsys)


def test_mmdetections_function_and_scoring_take_black_hot_frames_too(detector, frame, tmp_path):
    frame = frame[:500, :630]  # so that it is padded
    expected = detector(frame)[0].pred_instances
    model = init_detector(shipped_configs()["super-mamba_n"], NAME, device="cpu")
    assert share_found(expected, inference_detector(model, 255 - frame).pred_instances) == 1

    cv2.imwrite(str(tmp_path / "a.png"), 255 - frame)
    boxes = [Box(tuple(x.bboxes[0].tolist()), detector.classes[x.labels[0]]) for x in expected]
    write_split(tmp_path / "val.json", [Scene(tmp_path / "a.png", 630, 500, boxes)], detector.classes)
    assert super_mamba.test("super-mamba_n", NAME, tmp_path, work_dir=tmp_path / "out")["mAP50"] > 0.95


def test_a_black_hot_frame_has_the_heat_maps_of_a_white_hot_one(frame, tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr("super_mamba.apis.inspection.plot_heat_maps", lambda _, heats, *rest: drawn.append(heats))
    for pixels in frame, 255 - frame:
        cv2.imwrite(str(tmp_path / "a.png"), pixels)
        assert command("plot", "heatmaps", NAME, tmp_path / "a.png", "--out", tmp_path / "heat.png") == 0
    white_hot, black_hot = (heats["P3"].ravel() for heats in drawn)
    assert np.corrcoef(white_hot, black_hot)[0, 1] > 0.99


def test_they_are_fine_tuned_on_colour(frame, tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), cv2.applyColorMap(frame[:128, :128], cv2.COLORMAP_JET))
    for split in "train", "val":
        write_split(
            tmp_path / f"{split}.json", [Scene(tmp_path / "a.png", 128, 128, [Box((9, 9, 40, 40), "a")])], ["a"]
        )
    options = {"train_dataloader.batch_size": 2}
    super_mamba.train(
        "super-mamba_n", tmp_path, work_dir=tmp_path / "run", epochs=1, fine_tune=NAME, cfg_options=options
    )
    assert Detector(tmp_path / "run/best.pth").preprocessing.bands == 3


def test_thermal_is_refused_for_weights_that_keep_three_bands(scenes, tmp_path, capsys):
    weights = read_checkpoint("super-mamba_n_base")
    weights["classes"][:2] = "person", "car"
    write_checkpoint(weights, tmp_path / "colour.pth")
    options = f"load_from={tmp_path / 'colour.pth'}", "train_dataloader.dataset.pipeline.0.thermal=True"
    assert "one band" in error_of(quick_train(scenes, tmp_path / "run", *options), capsys)
