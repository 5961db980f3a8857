"""From a checkpoint to an ONNX file, and from that file to boxes."""

import copy
import json
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
import onnx
import pytest
from torchvision.ops import box_iou

from commands import command, error_of, slow
from detectors import SMALL_PAPER, as_if_trained, detector
from super_mamba import Detector
from super_mamba.apis import export
from super_mamba.checkpoints.format import new_checkpoint, write_checkpoint
from super_mamba.configs import load_config
from super_mamba.datasets.profile import DataProfile
from super_mamba.errors import InputError
from super_mamba.inference.onnx_graph import dense_graph
from super_mamba.inference.onnx_network import OnnxNetwork
from super_mamba.media.preprocessing import Preprocessing

RELEASE = Path(__file__).parents[1] / "fixtures/release_0.3.0"


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    path = tmp_path_factory.mktemp("exported") / "model.ONNX"
    assert command("export", trained / "best.pth", "--out", path) == 0
    return path


def all_nodes(graph):
    return [x for node in graph.node for x in [node, *(y for each in node.attribute for y in all_nodes(each.g))]]


@pytest.mark.parametrize("name", ["yolov5_n", *slow("paper", "soar_t", "vim_t")])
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


@pytest.fixture(scope="module")
def export_fixed(trained, scenes, tmp_path_factory):
    """Exports at the scenes' size. The translation, which is the slow part, is made only once."""
    folder = tmp_path_factory.mktemp("fixed")
    graphs = []

    def translate(*arguments):
        graphs[:] = graphs or [dense_graph(*arguments)]
        return copy.deepcopy(graphs[0])

    def run(*words):
        with patch.object(export, "dense_graph", translate):
            assert command("export", trained / "best.pth", "--out", folder / "x.onnx", "--size", "384x320", *words) == 0
        return folder / "x.onnx"

    return run


def share_found(expected, found):
    pairs = (box_iou(expected.bboxes, found.bboxes) > 0.75) & (expected.labels[:, None] == found.labels)
    return pairs.any(1).float().mean()


@pytest.mark.parametrize("words", [[], ["--nms"], ["--precision", "fp16"], ["--precision", "int8", "--nms"]], ids=str)
def test_a_fixed_size_has_no_loop_and_runs_on_opencv(export_fixed, trained, scenes, words):
    path = export_fixed(*words, *["--calibrate", scenes / "images/train_000?.png"] * ("int8" in words))
    model = onnx.load(path)
    assert not {"Scan", "Loop", "If", "Shape"} & {node.op_type for node in model.graph.node}
    stored_types = {x.data_type for x in model.graph.initializer if np.prod(x.dims) > 30_000}
    assert stored_types == {10 if "fp16" in words else 3 if "int8" in words else 1}  # ONNX's numbers for the types
    frame = cv2.imread(str(scenes / "images/val_0000.png"), cv2.IMREAD_GRAYSCALE)
    for image in frame, frame[:200, :300], np.tile(frame, (2, 2)):  # as it is, padded, and in tiles
        expected = Detector(trained / "best.pth", score_thr=0.4)(image)[0].pred_instances
        assert share_found(expected, Detector(path)(image)[0].pred_instances) >= 0.85
    network = cv2.dnn.readNetFromONNX(str(path))
    network.setInput(frame[None, ..., None])
    (outputs,) = OnnxNetwork(path.read_bytes(), path).outputs(frame[None, ..., None])
    np.testing.assert_allclose(network.forward("scores").ravel(), outputs[1].ravel(), atol=0.02)


def test_a_fixed_file_refuses_what_it_cannot_do(export_fixed, scenes):
    path = export_fixed("--nms", "--score-thr", 0.2)
    with pytest.raises(InputError, match=r"no score under 0\.2"):
        Detector(path, score_thr=0.1)
    with pytest.raises(InputError, match="takes 384x320, and a tile is 400x400"):
        Detector(path, slicing=dict(size=400))(np.zeros((500, 500), np.uint8))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--nms"], "need a --size"),
        (["--size", 64, "--precision", "int8"], "go together"),
        (["--size", 64, "--score-thr", 0.1], "is for --nms"),
        (["--size", "9x64"], "from 32 to"),
    ],
)
def test_options_that_do_not_go_together_are_refused(trained, tmp_path, capsys, words, message):
    assert message in error_of(command("export", trained / "best.pth", "--out", tmp_path / "x.onnx", *words), capsys)


def test_a_mismatch_fails_and_keeps_the_old_file(trained, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(export, "dense_graph", lambda *_: None)
    monkeypatch.setattr(export, "described", lambda *_: (RELEASE / "model.onnx").read_bytes())  # another model's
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
