"""Training hands back nothing worse than it was given, and a model knows what it has learned from."""

import json
import shutil

import pytest
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from commands import command, quick_train, slow
from super_mamba.engine.hooks import CurvesHook

HARMFUL = "optim_wrapper.optimizer.lr=0.5"


def best_of(folder):
    return torch.load(folder / "best.pth")


@pytest.mark.parametrize("start", ["--fine-tune {}", *slow("load_from={}", "longest_side=64 --fine-tune {}")])
def test_the_starting_weights_are_kept_until_they_are_beaten(trained, scenes, tmp_path, monkeypatch, capsys, start):
    heard = []
    monkeypatch.setattr(CurvesHook, "before_val", lambda _, runner: heard.append(runner.iter))
    options = [word.format(trained / "best.pth") for word in start.split()]
    assert quick_train(scenes, tmp_path, HARMFUL, *options, "--epochs", 1) == 0
    assert quick_train(scenes, tmp_path, HARMFUL, "--resume", "--epochs", 2) == 0
    assert heard == [8, 16]
    given, kept = best_of(trained), best_of(tmp_path)
    torch.testing.assert_close(kept["state_dict"], given["state_dict"], rtol=0, atol=0)
    assert kept["preprocessing"] == given["preprocessing"]
    assert kept["meta"]["best_metrics"]["mAP"] == given["meta"]["best_metrics"]["mAP"] > 0.3
    assert capsys.readouterr().out.count("did not beat") == 2


def test_a_run_that_fails_before_it_saves_can_start_again(trained, scenes, tmp_path):
    options = "optim_wrapper.optimizer.lr=1e30", "--fine-tune", trained / "best.pth", "--epochs", 3
    assert quick_train(scenes, tmp_path, *options) == 1
    assert not list(tmp_path.glob("*.pth"))


def test_resuming_on_other_labels_scores_best_pth_again(trained, scenes, tmp_path):
    data, run = shutil.copytree(scenes, tmp_path / "data"), shutil.copytree(trained, tmp_path / "run")
    labels = json.loads((data / "val.json").read_text())
    (data / "val.json").write_text(json.dumps(labels | dict(annotations=labels["annotations"][::3])))
    assert quick_train(data, run, "--resume", "--epochs", 26) == 0
    assert command("test", "super-mamba_n", run / "best.pth", "--data", data, "--work-dir", run) == 0
    assert json.loads((run / "metrics.json").read_text())["mAP"] == best_of(run)["meta"]["best_metrics"]["mAP"]


def test_a_leak_is_found_under_any_name_and_through_fine_tuning(trained, scenes, tmp_path):
    data = shutil.copytree(scenes, tmp_path / "data")
    (data / "images/train_0003.png").replace(data / "images/val_0002.png")
    shutil.copy(data / "images/train_0004.png", data / "images/train_0003.png")
    assert quick_train(data, tmp_path, "--fine-tune", trained / "best.pth", "--max-time", 0.001) == 0
    for folder, leaks in (scenes, []), (data, [True]):
        assert command("test", "super-mamba_n", tmp_path / "last.pth", "--data", folder, "--work-dir", tmp_path) == 0
        notes = json.loads((tmp_path / "metrics.json").read_text())["notes"]
        assert [note.endswith(": val_0002.png") for note in notes] == leaks


def test_pycocotools_scores_what_test_writes_with_the_labels_own_ids(trained, scenes, tmp_path):
    labels = json.loads((scenes / "val.json").read_text())
    labels["categories"] = [dict(id=1, name="CAR")]  # which is the id of "person" in training
    labels["images"] = [x | dict(id=90 - x["id"], file_name=str(scenes / x["file_name"])) for x in labels["images"]]
    cars = [x for x in labels["annotations"] if x["category_id"] == 2]
    labels["annotations"] = [x | dict(category_id=1, image_id=90 - x["image_id"]) for x in cars]
    (tmp_path / "val.json").write_text(json.dumps(labels))
    places = "--data", tmp_path, "--work-dir", tmp_path
    assert command("test", "super-mamba_n", trained / "best.pth", *places, "--max-dets", 100) == 0
    truth = COCO(tmp_path / "val.json")
    scorer = COCOeval(truth, truth.loadRes(str(tmp_path / "predictions.json")), "bbox")
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    assert json.loads((tmp_path / "metrics.json").read_text())["mAP"] == pytest.approx(scorer.stats[0])
    assert scorer.stats[0] > 0.3
