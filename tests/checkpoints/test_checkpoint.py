import re
from pathlib import Path

import numpy as np
import pytest
import torch

from commands import command, quick_train
from super_mamba import Detector
from super_mamba.checkpoints.format import read_checkpoint
from super_mamba.checkpoints.stored_model import build_stored_model
from super_mamba.errors import InputError
from super_mamba.files import replacing

FORMAT_1 = Path(__file__).parents[1] / "fixtures/format_1.pth"


def test_holds_all_that_is_needed_as_plain_data(trained):
    best, last = (torch.load(trained / name, weights_only=True) for name in ("best.pth", "last.pth"))
    assert (best["format_version"], best["classes"], best["category_ids"]) == (1, ["person", "car"], [1, 2])
    assert best["preprocessing"] == dict(
        bands=1, scale=1, longest_side=None, stretch_percentile=1, stretch_gain=48, trained_side=None
    )
    assert best["config"]["model"]["bbox_head"]["head_module"]["num_classes"] == 2
    assert last.keys() - best.keys() == {"optimizer", "ema_state_dict", "loop"}
    torch.testing.assert_close(best["state_dict"], last["state_dict"])


def test_best_pth_drops_what_only_training_needs_and_predicts_the_same(scenes, tmp_path):
    assert quick_train(scenes, tmp_path, "--epochs", 1, config="yolov9_t") == 0
    best, last = (read_checkpoint(tmp_path / name) for name in ("best.pth", "last.pth"))
    for part in ("auxiliary_branch", "auxiliary_head", "rep.pointwise"):
        assert [any(part in name for name in each["state_dict"]) for each in (best, last)] == [False, True]
    images = torch.randn(1, 1, 64, 64)
    torch.testing.assert_close(*(build_stored_model(each, "")(images) for each in (best, last)), rtol=1e-3, atol=1e-3)
    assert command("test", "yolov9_t", tmp_path / "best.pth", "--data", scenes, "--work-dir", tmp_path) == 0


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda checkpoint, _: checkpoint.update(format_version=2), "format version 2"),
        (lambda checkpoint, _: checkpoint.pop("format"), "not a super-mamba checkpoint"),
        (lambda checkpoint, _: checkpoint.pop("classes"), "lacks classes"),
        (lambda checkpoint, _: checkpoint["state_dict"].popitem(), "1 tensors differ"),
        (lambda checkpoint, mark: checkpoint.update(meta=Touches(mark)), "not a super-mamba checkpoint"),
        (
            lambda checkpoint, mark: checkpoint["config"]["model"].update(neck=dict(type="os.mkdir", path=str(mark))),
            "not registered",
        ),
        (
            lambda checkpoint, mark: checkpoint["config"]["model"]["test_cfg"]["nms"].update(
                type=f"open({str(mark)!r}, 'w')"
            ),
            "not registered",
        ),
        (
            lambda checkpoint, mark: checkpoint["config"]["model"]["train_cfg"].update(
                assigner=dict(type="CameraMotionCompensation", warp_mode=f"open({str(mark)!r}, 'w')")
            ),
            "could run code",
        ),
        (
            lambda checkpoint, _: checkpoint["config"]["model"].update(
                type="KnowledgeDistillationSingleStageDetector", teacher_config="program.py"
            ),
            "could run code",
        ),
        (lambda checkpoint, _: checkpoint.update(config="model = print()"), "wrong form"),
        (lambda checkpoint, _: checkpoint["preprocessing"].update(scale="2"), "wrong form"),
        (lambda checkpoint, _: checkpoint["config"]["model"]["neck"].update(out_channels=-1), "cannot be built"),
    ],
)
def test_a_wrong_checkpoint_is_named_and_runs_nothing(trained, tmp_path, change, message):
    checkpoint = torch.load(trained / "best.pth")
    change(checkpoint, tmp_path / "mark")
    torch.save(checkpoint, path := tmp_path / "wrong.pth")
    with pytest.raises(InputError, match=f"{re.escape(str(path))}.*{message}"):
        Detector(path)
    assert not (tmp_path / "mark").exists()


@pytest.mark.parametrize("damage", [lambda x: x[:100_000], lambda x: x[:2_000_000] + bytes(4096) + x[2_004_096:]])
def test_a_cut_off_or_changed_checkpoint(trained, tmp_path, damage):
    (tmp_path / "cut.pth").write_bytes(damage((trained / "best.pth").read_bytes()))
    with pytest.raises(InputError, match="cut off"):
        Detector(tmp_path / "cut.pth")


def test_a_failed_write_keeps_the_old_file(tmp_path):
    (path := tmp_path / "last.pth").write_bytes(b"old")
    with pytest.raises(OSError, match="full"), replacing(path) as file:
        file.write(b"new")
        raise OSError("full")
    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [("last.pth", b"old")]


def test_a_file_of_format_1_finds_what_it_found_when_it_was_written():
    image = (np.arange(64 * 96).reshape(64, 96) ** 2 % 251).astype(np.uint8)
    found = Detector(FORMAT_1, precision="fp32")(image)[0].pred_instances
    expected = torch.tensor([[46.191, 10.676, 96, 64, 0.8639], [13.017, 17.649, 64.2, 64, 0.8493]])
    torch.testing.assert_close(torch.column_stack([found.bboxes, found.scores])[:2], expected, rtol=1e-3, atol=0)


def test_a_file_of_format_1_is_tested_and_trained_on_under_its_configs_name(scenes, tmp_path):
    places = ["--data", scenes, "--work-dir", tmp_path]
    assert command("test", "super-mamba_n", FORMAT_1, *places) == 0
    assert quick_train(scenes, tmp_path, f"load_from={FORMAT_1}", "--epochs", 1) == 0
    assert quick_train(scenes, tmp_path, "--resume", "--epochs", 2) == 0
    assert torch.load(tmp_path / "best.pth")["state_dict"].keys() == torch.load(FORMAT_1)["state_dict"].keys()
