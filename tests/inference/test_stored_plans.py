"""A later `predict` starts from the plans that an earlier one stored."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

from commands import command
from super_mamba.inference import loading
from super_mamba.inference.cpu import stored
from video_files import write_video

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="other systems' cache folders cannot be moved")


@pytest.fixture
def plans(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/super-mamba/plans"


def run(weights, height=64, score_thr=0.001):
    image = np.random.default_rng(0).integers(256, size=(1, height, 64, 1), dtype=np.uint8)
    return loading.load_model_quickly(weights, "cpu", score_thr).network(image)[0].columns()


def test_the_second_run_needs_no_pytorch_and_writes_the_same(trained, scenes, tmp_path, plans):
    words = "predict", trained / "best.pth", scenes / "images/val_0000.png", "--device", "cpu", "--out"
    assert command(*words, tmp_path / "first") == 0
    program = "import sys; from super_mamba.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", program, *words, tmp_path / "second"], check=True)
    first, second = ((tmp_path / name / "predictions.json").read_text() for name in ("first", "second"))
    assert first == second != "[]"


def test_a_plan_serves_only_its_own_weights_size_and_threshold(trained, tmp_path, plans, monkeypatch):
    weights = shutil.copy(trained / "best.pth", tmp_path / "x.pth")
    first = run(weights)
    with monkeypatch.context() as patch:
        patch.setattr(loading, "_load_checkpoint", lambda *_: pytest.fail("it was loaded again"))
        np.testing.assert_equal(run(weights), first)
    assert run(weights, height=128)["boxes"].max() > 64
    assert len(run(weights, score_thr=0.0001)["scores"]) > len(first["scores"])
    checkpoint = torch.load(weights)
    checkpoint["state_dict"]["bbox_head.head_module.cls_preds.0.1.bias"] += 1
    torch.save(checkpoint, weights)
    assert run(weights)["scores"].sum() > first["scores"].sum()


def test_a_run_over_a_photo_and_a_video_loads_all_before_it_starts(trained, scenes, tmp_path, plans, monkeypatch):
    photo = scenes / "images/val_0000.png"
    video = write_video(tmp_path / "a.mkv", [np.zeros((64, 64), np.uint8)])
    assert command("predict", trained / "best.pth", photo, "--out", tmp_path / "first") == 0
    monkeypatch.setattr(stored.PlanStore, "read_plan", lambda *_: pytest.fail("it began on a stored plan"))
    assert command("predict", trained / "best.pth", photo, video, "--out", tmp_path / "second") == 0


def test_a_damaged_cache_is_made_anew_and_a_full_one_is_trimmed(trained, plans, monkeypatch):
    first = run(trained / "best.pth")
    for file in plans.iterdir():
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 1
        file.write_bytes(content)
    np.testing.assert_equal(run(trained / "best.pth"), first)
    monkeypatch.setattr(stored, "MOST_BYTES", sum(file.stat().st_size for file in plans.iterdir()) + 100_000)
    run(trained / "best.pth", height=96)
    assert [file.stem.partition("_")[2] for file in plans.glob("*x*x*")] == ["96x64x1"]
