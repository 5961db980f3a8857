"""Other CPUs, locales, installs, devices and kinds of process."""

import json
import logging
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numba
import numpy as np
import pytest
import torch
from mmengine.runner.checkpoint import _load_checkpoint

from commands import command, error_of, quick_train
from super_mamba import Detector
from super_mamba.engine import mmdet_loading  # noqa: F401  (it registers the loader)
from super_mamba.evaluation.scoring import Report
from super_mamba.jit import cached_njit
from super_mamba.outputs import OutputFolder
from super_mamba.visualization import fonts
from super_mamba.visualization.boxes import class_mark, draw_marks
from super_mamba.visualization.plots import plot_report

RELEASE = Path(__file__).parent / "fixtures/release_0.3.0"


def test_a_target_with_no_bfloat16_runs_in_float32(monkeypatch):
    monkeypatch.setattr(numba.config, "CPU_FEATURES", "")
    assert Detector(RELEASE / "best.pth", "cpu").predictor.network.precision == "fp32"


def test_kernels_compile_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    assert cached_njit()(lambda x: x + 1)(1) == 2


FORKING = """
import multiprocessing, sys
from super_mamba import Detector

def count():
    return len(detector(sys.argv[2])[0].pred_instances)

detector = Detector(sys.argv[1], device="cpu", score_thr=0.5)
in_parent = count()
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(in_parent, pool.apply_async(count).get(timeout=200))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_used_detector_works_in_a_forked_pool():
    words = [sys.executable, "-c", FORKING, RELEASE / "best.pth", RELEASE / "scene.png"]
    assert subprocess.check_output(words, env=os.environ | dict(OMP_NUM_THREADS="2")).split() == [b"7", b"7"]


def test_names_survive_an_ascii_locale_and_no_compiler_is_asked_for(scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "飞行")
    (data / "images/val_0000.png").rename(data / "images/Überflug.png")
    for path in data.glob("*.json"):
        path.write_text(path.read_text().replace("val_0000", "Überflug").replace('"car"', '"汽车"'), "utf-8")
    ascii_only = dict(LC_ALL="C", PYTHONUTF8="0", PYTHONCOERCECLOCALE="0", PATH="")
    words = ["train", "super-mamba_n", "--data", data, "--work-dir", data / "run", "--max-time", "0.001"]
    done = subprocess.run(
        [sys.executable, "-m", "super_mamba", *words], env=os.environ | ascii_only, capture_output=True
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert "Classes: person, 汽车." in done.stdout.decode()


@pytest.mark.filterwarnings("error:Glyph")
def test_names_in_chinese_are_told_apart_in_pictures(tmp_path):
    blank = np.zeros((60, 200, 3), np.uint8)
    car, person = (draw_marks(blank, [class_mark((9, 40, 19, 50), 0, [name])]) for name in ("汽车", "行人"))
    assert car != person
    plot_report(Report({}, ["汽车", "行人"], {}, np.eye(2, dtype=int)), OutputFolder(tmp_path))


def test_a_name_that_no_font_has_is_spelled_in_latin_letters(monkeypatch):
    monkeypatch.setattr(fonts, "_font_with", lambda _: None)
    monkeypatch.setattr(logging.getLogger("super_mamba"), "disabled", True)
    assert [fonts.legible(name) for name in ("汽车", "Vélo", "Танк")] == ["QiChe", "Vélo", "Танк"]


def test_a_checkpoint_with_a_gpus_tensors_loads_on_a_cpu(tmp_path):
    with zipfile.ZipFile(RELEASE / "best.pth") as old, zipfile.ZipFile(path := tmp_path / "gpu.pth", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"X\3\0\0\0cpu", b"X\6\0\0\0cuda:0"))
    assert b"cuda:0" in path.read_bytes()
    assert Detector(path, "cpu").classes == _load_checkpoint(str(path))["classes"] == ["person", "car"]


@pytest.mark.gpu
def test_a_checkpoint_from_a_gpu_holds_the_cpus_tensors(trained):
    assert all(tensor.is_cpu for tensor in torch.load(trained / "last.pth")["state_dict"].values())


@pytest.mark.parametrize(("device", "message"), [("cuda:99", "cuda:99 is not here"), ("gpu", "'gpu' is not a device")])
def test_a_device_that_is_not_here_is_refused_before_any_work(scenes, tmp_path, capsys, device, message):
    assert message in error_of(quick_train(scenes, tmp_path / "run", "--device", device), capsys)
    assert message in error_of(command("predict", "x.pth", scenes, "--out", tmp_path, "--device", device), capsys)
    assert not list(tmp_path.iterdir())


def test_the_cpu_is_used_when_it_is_asked_for_beside_a_gpu(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr("mmengine.device.utils.DEVICE", "mps")
    assert quick_train(scenes, tmp_path, "--device", "cpu", "--max-time", 0.001) == 0
    places = "--data", scenes, "--work-dir", tmp_path, "--device", "cpu"
    assert command("test", "super-mamba_n", tmp_path / "best.pth", *places) == 0
    assert "mAP" in json.loads((tmp_path / "metrics.json").read_text())
