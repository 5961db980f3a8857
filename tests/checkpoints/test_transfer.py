"""Fine-tuning onto other classes and bands."""

import pytest
import torch

from commands import error_of, quick_train
from detectors import as_if_trained, detector
from super_mamba.checkpoints.stored_model import load_weights
from super_mamba.checkpoints.transfer import transferred


@pytest.mark.parametrize(
    ("name", "old_bands", "new_bands"),
    [("super-mamba_n", 3, 1), ("paper", 1, 3), ("paper", 3, 4), ("yolov9_t", 3, 1), ("vim_t", 1, 4)],
)
def test_a_known_class_scores_as_before_on_the_same_picture(name, old_bands, new_bands):
    old, new = (
        detector(name, **{"backbone.in_channels": bands, "bbox_head.head_module.num_classes": classes}).eval()
        for bands, classes in ((old_bands, 3), (new_bands, 2))
    )
    weights = as_if_trained(old, old_bands).state_dict()
    checkpoint = dict(state_dict=weights, classes=["Person", "Car", "Bus"], preprocessing=dict(bands=old_bands))
    fresh_bias = new.bbox_head.head_module.cls_preds[0][-1].bias[1].item()
    load_weights(new, transferred(new, checkpoint, ["car", "boat"], new_bands), "old")
    grey = torch.randn(1, 1, 64, 64)
    before, after = (
        model(grey.expand(-1, bands, -1, -1))[0][0] for model, bands in ((old, old_bands), (new, new_bands))
    )
    torch.testing.assert_close(after[:, 0], before[:, 1], rtol=1e-3, atol=1e-3)
    assert new.bbox_head.head_module.cls_preds[0][-1].bias[1].item() == fresh_bias


def test_yolov5_keeps_its_boxes_and_its_known_classes():
    old, new = (detector("yolov5_n", **{"bbox_head.head_module.num_classes": count}) for count in (3, 2))
    checkpoint = dict(state_dict=old.state_dict(), classes=["Person", "Car", "Bus"], preprocessing=dict(bands=3))
    name = "bbox_head.head_module.convs_pred.0.weight"
    after = transferred(new, checkpoint, ["car", "boat"], 3)[name].unflatten(0, (3, 7))
    assert after[:, :6].equal(old.state_dict()[name].unflatten(0, (3, 8))[:, [0, 1, 2, 3, 4, 6]])


def test_one_flag_starts_from_the_shipped_weights(scenes, tmp_path):
    assert quick_train(scenes, tmp_path, "--fine-tune", "super-mamba_n_hit-uav", "--epochs", 5) == 0
    checkpoint = torch.load(tmp_path / "best.pth")
    assert checkpoint["classes"] == ["person", "car"]
    assert checkpoint["meta"]["best_metrics"]["mAP50"] > 0.5


def test_another_network_is_an_error(scenes, tmp_path, capsys):
    status = quick_train(scenes, tmp_path, "--fine-tune", "super-mamba_n_hit-uav", config="yolov9_t")
    assert "holds another model" in error_of(status, capsys)
