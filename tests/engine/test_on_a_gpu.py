"""The commands on a real GPU."""

import json
import subprocess
import sys

import pytest
import torch

from commands import SMALL_CROPS, command, quick_train

pytestmark = pytest.mark.gpu


def best_score(folder):
    return torch.load(folder / "best.pth")["meta"]["best_metrics"]["mAP50"]


@pytest.mark.parametrize("config", ["super-mamba_s", "soar_t", "yolov9_t", "super-mamba_n_pgi"])
def test_each_family_learns(scenes, tmp_path, config):
    assert quick_train(scenes, tmp_path, "train_dataloader.num_workers=2", "--epochs", 25, config=config) == 0
    assert best_score(tmp_path) > 0.5


@pytest.mark.parametrize("norms", ["sync_bn=None", "sync_bn=torch"])
def test_one_rank_trains_over_nccl(scenes, tmp_path, norms):
    torchrun = sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"
    train = "-m", "super_mamba", "train", "super-mamba_n", "--data", scenes, "--work-dir", tmp_path, "--epochs", "25"
    options = "--cfg-options", *SMALL_CROPS, "train_dataloader.num_workers=2", "train_dataloader.pin_memory=True", norms
    done = subprocess.run([*torchrun, *train, *options], capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stderr
    assert best_score(tmp_path) > 0.7


def test_a_gpu_predicts_what_the_cpu_does(trained, scenes, tmp_path):
    found = {}
    for device in ("cpu", "cuda"):
        words = "--out", tmp_path / device, "--device", device, "--precision", "fp32", "--score-thr", 0.4
        assert command("predict", trained / "best.pth", *sorted(scenes.rglob("val*.png")), *words) == 0
        entries = json.loads((tmp_path / device / "predictions.json").read_text())
        found[device] = torch.tensor(sorted(entry["bbox"] for entry in entries))
    assert len(found["cpu"]) > 5
    assert (torch.cdist(found["cpu"], found["cuda"]).amin(1) < 0.5).float().mean() > 0.9
