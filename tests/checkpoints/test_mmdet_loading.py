"""MMDetection's own functions, on our configs and checkpoints."""

import cv2
import numpy as np
import pytest
import torch
from mmdet.apis import inference_detector, init_detector
from mmengine.runner import load_checkpoint

from super_mamba import Detector
from super_mamba.configs import shipped_configs


def rows(sample):
    found = sample.pred_instances[sample.pred_instances.scores > 0.3]
    return torch.column_stack([found.bboxes, found.scores, found.labels])


@pytest.mark.parametrize(("config", "scale"), [("super-mamba_n", 1), ("super-mamba_n_pgi", 0.75)])
def test_a_shipped_config_takes_its_checkpoints_classes_bands_and_scale(trained, scenes, tmp_path, config, scale):
    checkpoint = torch.load(trained / "best.pth")
    checkpoint["preprocessing"]["scale"] = scale
    torch.save(checkpoint, path := tmp_path / "best.pth")
    model = init_detector(shipped_configs()[config], str(path), device="cpu")
    image = min(scenes.rglob("*.png"))
    expected = rows(Detector(path, device="cpu", precision="fp32")(image)[0])
    assert (model.dataset_meta["classes"], len(expected) > 0) == (["person", "car"], True)
    for source in (str(image), cv2.imread(str(image), cv2.IMREAD_UNCHANGED)):
        torch.testing.assert_close(rows(inference_detector(model, source)), expected, rtol=0, atol=0.01)


def test_shipped_weights_go_by_name_and_arrays_are_bgr(real_data, tmp_path):
    model = init_detector(shipped_configs()["super-mamba_n"], "super-mamba_n_hit-uav", device="cpu")
    tinted = (cv2.imread(str(real_data / "hit-uav/JPEGImages/0_100_30_0_03280.jpg")) * [0.2, 1, 1]).astype(np.uint8)
    cv2.imwrite(path := str(tmp_path / "tinted.png"), tinted)
    from_file, from_array = (rows(inference_detector(model, source)) for source in (path, tinted))
    assert len(from_file) >= 2
    torch.testing.assert_close(from_array, from_file)


def test_another_projects_checkpoint_loads_as_before(tmp_path):
    saved, loaded = torch.nn.Linear(2, 2), torch.nn.Linear(2, 2)
    torch.save(dict(state_dict=saved.state_dict()), tmp_path / "other.pth")
    load_checkpoint(loaded, str(tmp_path / "other.pth"))
    assert loaded.weight.equal(saved.weight)
