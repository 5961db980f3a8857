"""From a checkpoint to an ONNX file, and from that file to boxes."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from commands import command, error_of
from detectors import SMALL_PAPER, as_if_trained, detector
from super_mamba import Detector
from super_mamba.apis import export
from super_mamba.checkpoints.format import new_checkpoint, write_checkpoint
from super_mamba.configs import load_config
from super_mamba.datasets.profile import DataProfile
from super_mamba.media.preprocessing import Preprocessing

RELEASE = Path(__file__).parents[1] / "fixtures/release_0.3.0"


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "model.ONNX"
    assert command("export", trained / "best.pth", "--out", path) == 0
    return path


def all_nodes(graph):
    return [x for node in graph.node for x in [node, *(y for each in node.attribute for y in all_nodes(each.g))]]


@pytest.mark.parametrize("name", ["paper", "soar_t", "vim_t", "yolov5_n"])
def test_every_kind_of_detector_exports_as_a_small_standard_graph(name, tmp_path):
    profile = DataProfile(list("abcdefgh"), list(range(8)), Preprocessing())
    small = {f"model.{key}": value for key, value in SMALL_PAPER.items()}
    config = load_config("super-mamba_s", small) if name == "paper" else load_config(name)
    write_checkpoint(new_checkpoint(as_if_trained(detector(name)), config, profile), tmp_path / "x.pth")
    assert command("export", tmp_path / "x.pth", "--out", tmp_path / "x.onnx") == 0  # which compares it with PyTorch
    model = onnx.load(tmp_path / "x.onnx")
    nodes = all_nodes(model.graph)
    assert {node.domain for node in nodes} == {each.domain for each in model.opset_import} == {""}
    assert len(nodes) < 6000
    assert not [node.name for node in nodes if "auxiliary" in node.name or "pointwise/norm" in node.name]


def test_the_file_describes_itself(exported):
    model = onnx.load(exported)
    assert {node.op_type for node in model.graph.node if "images" in node.input} == {"Cast"}  # as TensorRT needs
    metadata = {entry.key: json.loads(entry.value) for entry in model.metadata_props}
    assert (metadata["classes"], metadata["preprocessing"]["bands"]) == (["person", "car"], 1)
    assert [axis.dim_param for axis in model.graph.input[0].type.tensor_type.shape.dim][:3] == [
        "batch",
        "height",
        "width",
    ]
    loops = [x.g for node in model.graph.node for x in node.attribute if x.name == "body"]
    assert {x.type.tensor_type.elem_type for loop in loops for x in loop.input} == {1}  # as OpenVINO needs
    assert b"site-packages" not in exported.read_bytes()


@pytest.mark.parametrize("options", [[], ["--slice", 128]])
def test_predict_finds_the_same_with_it(exported, trained, scenes, tmp_path, options):
    results = []
    for model in (exported, trained / "best.pth"):
        words = [scenes / "images/val_000[01].png", "--out", tmp_path, "--precision", "fp32", *options]
        assert command("predict", model, *words) == 0
        records = json.loads((tmp_path / "predictions.json").read_text())
        results.append([[*record["bbox"], record["score"], record["category_id"]] for record in records])
    assert len(results[0]) > 4
    np.testing.assert_allclose(*results, atol=0.02)
    assert Detector(exported).classes == ["person", "car"]


def test_predict_on_it_needs_no_pytorch(exported, scenes, tmp_path):
    program = "import sys; from super_mamba.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    words = "predict", exported, scenes / "images/val_0000.png", "--out", tmp_path, "--slice", "128", "--device", "cpu"
    subprocess.run([sys.executable, "-c", program, *words], check=True)
    assert json.loads((tmp_path / "predictions.json").read_text())


def test_a_mismatch_fails_and_keeps_the_old_file(trained, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(export, "exported", lambda *_: (RELEASE / "model.onnx").read_bytes())  # another model's
    (tmp_path / "x.onnx").write_text("old")
    assert "differs from PyTorch" in error_of(
        command("export", trained / "best.pth", "--out", tmp_path / "x.onnx"), capsys
    )
    assert (tmp_path / "x.onnx").read_text() == "old"


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        (None, "damaged or cut off"),
        (dict(format="other"), "not one from"),
        (dict(format_version="2"), "format version 2"),
        (dict(selection="{"), "damaged metadata"),
        (dict(preprocessing="[]"), "damaged metadata"),
    ],
)
def test_a_wrong_file_is_named(exported, scenes, tmp_path, capsys, metadata, message):
    model = onnx.load(exported)
    assert {node.op_type for node in model.graph.node if "images" in node.input} == {"Cast"}  # as TensorRT needs
    onnx.helper.set_model_props(model, {entry.key: entry.value for entry in model.metadata_props} | (metadata or {}))
    (tmp_path / "x.onnx").write_bytes(model.SerializeToString()[: None if metadata else 1000])
    line = error_of(command("predict", tmp_path / "x.onnx", scenes, "--out", tmp_path), capsys)
    assert message in line
    assert "x.onnx" in line
