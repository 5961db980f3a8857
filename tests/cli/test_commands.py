"""The main job, as users run it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from commands import command, error_of, quick_train
from super_mamba import Detector

ROOT = Path(__file__).parents[2]


def edited_copy(scenes, folder, edit):
    shutil.copytree(scenes, folder)
    coco = json.loads((folder / "val.json").read_text())
    edit(coco)
    (folder / "val.json").write_text(json.dumps(coco))
    return folder


def test_train_test_and_predict_agree_and_find_the_objects(trained, scenes, tmp_path):
    config = ROOT / "configs/super_mamba/super-mamba_n.py"
    words = [config, trained / "best.pth", "--data", scenes, "--work-dir", tmp_path, "--show-dir", tmp_path / "shown"]
    result = subprocess.run([sys.executable, ROOT / "tools/test.py", *words], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert len(result.stdout.splitlines()) < 20
    curves = {"pr.png", "precision.png", "recall.png", "f1.png", "confusion.png"}
    assert {file.name for file in tmp_path.glob("curves/*")} == curves
    assert {file.name for file in trained.glob("curves/*")} == curves | {"training.png"}
    assert "Config:" in next(tmp_path.glob("*/*.log")).read_text()
    assert len(list(tmp_path.glob("shown/*.jpg"))) == 6
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["mAP50"] > 0.7
    assert metrics["mAP"] == pytest.approx(torch.load(trained / "best.pth")["meta"]["best_metrics"]["mAP"], abs=1e-3)

    images, tested = sorted(scenes.glob("images/val_*")), json.loads((tmp_path / "predictions.json").read_text())
    assert command("predict", trained / "best.pth", *images, "--out", tmp_path, "--score-thr", 0.001, "--no-draw") == 0
    coco = COCO(scenes / "val.json")
    ids = {Path(image["file_name"]).name: number for number, image in coco.imgs.items()}
    records = json.loads((tmp_path / "predictions.json").read_text())
    assert [dict(record, image_id=ids[record["file_name"]]) for record in records] == tested
    assert records[0].keys() == {"file_name", "category_id", "category_name", "bbox", "score"}
    scorer = COCOeval(coco, coco.loadRes(tested), "bbox")
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    assert scorer.stats[1] == pytest.approx(metrics["mAP50"])
    assert command("evaluate", scenes / "val.json", tmp_path / "predictions.json", "--out", tmp_path / "again") == 0
    assert json.loads((tmp_path / "again/metrics.json").read_text())["mAP"] == metrics["mAP"]


def test_classes_are_matched_by_name(trained, scenes, tmp_path):
    def swap_ids(coco):
        for item in coco["annotations"]:
            item["category_id"] = 3 - item["category_id"]
        coco["categories"] = [dict(id=1, name="car"), dict(id=2, name="person")]

    data = edited_copy(scenes, tmp_path / "data", swap_ids)
    assert command("test", "super-mamba_n", trained / "best.pth", "--data", data, "--work-dir", tmp_path) == 0
    assert json.loads((tmp_path / "metrics.json").read_text())["mAP50"] > 0.7


def test_boxes_come_in_the_sources_pixels_by_every_route(trained, scenes, tmp_path):
    detector, path = Detector(trained / "best.pth"), scenes / "images/val_0000.png"
    grey = np.array(Image.open(path))
    checkpoint = torch.load(trained / "best.pth")
    checkpoint["preprocessing"]["scale"] = 0.5
    torch.save(checkpoint, tmp_path / "halving.pth")
    (doubled,) = Detector(tmp_path / "halving.pth")(grey.repeat(2, 0).repeat(2, 1))
    first, *others = (sample.pred_instances.bboxes for sample in detector([path, grey, np.dstack([grey] * 3)]))
    assert len(first) > 2
    torch.testing.assert_close([*others, doubled.pred_instances.bboxes / 2], [first] * 3)


def test_predict_names_bad_files_and_does_the_rest(trained, scenes, tmp_path, capsys):
    for name in ("a/x.png", "b/x.png", "b/x.JPG"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.open(scenes / "images/val_0000.png").save(tmp_path / name)
    (tmp_path / "a/broken.jpg").write_text("no picture")
    for _ in range(2):  # the second time, the first's pictures lie inside the source folder
        assert command("predict", trained / "best.pth", tmp_path, "--out", tmp_path / "out") == 1
    assert "broken.jpg" in capsys.readouterr().err
    records = json.loads((tmp_path / "out/predictions.json").read_text())
    assert {record["file_name"] for record in records} == {"a/x.png", "b/x.png", "b/x.JPG"}
    assert len(list(tmp_path.glob("out/[!.]*/*"))) == 3
    assert np.ptp(np.array(Image.open(tmp_path / "out/a/x.png.jpg")), axis=2).max() > 100  # colour on a grey image


def test_predict_never_draws_over_its_source(trained, tmp_path, capsys):
    Image.new("L", (32, 32)).save(tmp_path / "x.jpg")
    assert "would overwrite" in error_of(command("predict", trained / "best.pth", tmp_path, "--out", tmp_path), capsys)


def test_empty_boxes_and_images_shared_with_train_are_named_before_training(scenes, tmp_path, capsys):
    data = shutil.copytree(scenes, tmp_path / "data")
    coco = json.loads((data / "train.json").read_text())
    coco["annotations"][0]["bbox"][2] = 0
    (data / "train.json").write_text(json.dumps(coco))
    shutil.copy(data / "images/train_0003.png", data / "images/val_0002.png")
    assert quick_train(data, tmp_path / "run", "--max-time", 0.001) == 0
    first, second, *_ = capsys.readouterr().out.splitlines()
    assert "train_0000.png" in first
    assert "val_0002.png" in second


@pytest.mark.parametrize(
    "words",
    [
        "runs {run} {run} --against minutes",
        "samples super-mamba_n --data {data} --count 4",
        "heatmaps {run}/best.pth {data}/images/val_0000.png",
    ],
)
def test_plots(trained, scenes, tmp_path, words):
    assert (
        command("plot", *(word.format(run=trained, data=scenes) for word in words.split()), "--out", tmp_path / "x.png")
        == 0
    )
    assert np.ptp(np.array(Image.open(tmp_path / "x.png").convert("RGB")), axis=2).max() > 100


def test_info(trained, capsys):
    assert command("info", trained / "best.pth") == command("info", "super-mamba_s") == 0
    printed = capsys.readouterr().out
    assert "person, car" in printed
    assert printed.count("in scans") == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train nothing.py --data {data}", "nothing.py is neither a config file"),
        ("train {data}/val.json --data {data}", "val.json is not a whole config"),
        ("train super-mamba_n --work-dir {new}", "--data"),
        ("train super-mamba_n --data {new}/data --work-dir {new}", "data is not a folder"),
        ("train super-mamba_n --data {data} --work-dir {new} --resume", "nothing to resume"),
        ("train super-mamba_n --data {data} --work-dir {run}", "holds an earlier run's weights"),
        ("train yolov8_n --work-dir {run} --resume", "holds another model"),
        ("train super-mamba_n --data {renamed} --work-dir {new}", "The classes differ"),
        ("train super-mamba_n --data {data} --work-dir {new} --cfg-options model.neck.fme=0", "fme"),
        ("train super-mamba_n --data {data} --work-dir {new} --cfg-options optim_wrapper.optimizer.type=Adm", "Adm"),
        ("train super-mamba_n --data {data} --work-dir {new} --cfg-options train_dataloader.batch_size=0", "batch"),
        ("test super-mamba_n {run}/best.pth --data {renamed}", "The classes differ"),
        ("test super-mamba_n {run}/best.pth --data {data} --split test", "test.json does not exist"),
        ("test super-mamba_n {data}/val.json --data {data}", "val.json is not a super-mamba checkpoint"),
        ("predict {new}/best.pth {data} --out {new}", "best.pth is not a checkpoint file"),
        ("predict {run}/best.pth {new}/x.png --out {new}", "x.png does not exist"),
        ("evaluate {data}/val.json {run}/best.pth", "best.pth is not JSON"),
        ("evaluate {data}/val.json {data}/val.json", "detection 1: the key 'score' is missing"),
        ("plot runs {data} --out {new}/x.png", "holds no training log"),
        ("convert voc {data} {new} --fold 2", "has no option --fold"),
        ("convert coco {data} {data}", "could replace the source's own label files"),
        ("convert pascal {data} {new}", "not a known format"),
        ("convert voc {data} {new}", "has no XML files"),
    ],
)
def test_a_mistake_gets_one_clear_line(trained, scenes, tmp_path, capsys, words, message):
    renamed = edited_copy(scenes, tmp_path / "renamed", lambda coco: coco["categories"][0].update(name="dog"))
    places = dict(data=scenes, run=trained, new=tmp_path / "new", renamed=renamed)
    assert message in error_of(command(*(word.format(**places) for word in words.split())), capsys)
    assert not list(tmp_path.rglob("*.pth"))


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_mixed_precision_learns_on_a_gpu(scenes, tmp_path, precision):
    assert quick_train(scenes, tmp_path, f"optim_wrapper.precision={precision}", "--epochs", 25) == 0
    assert torch.load(tmp_path / "best.pth")["meta"]["best_metrics"]["mAP50"] > 0.7
