"""Commands replace their own results, and keep whatever else is there."""

import json
import shutil
import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from commands import command
from label_files import write
from super_mamba.apis.sinks.predictions_json import PredictionsSink
from super_mamba.inference import predictor
from super_mamba.media.videos import Video
from super_mamba.slicing.detection import detect
from video_files import write_video

RELEASE = Path(__file__).parents[1] / "fixtures/release_0.3.0"
MODEL = RELEASE / "model.onnx"
ROW = "0 0.5 0.5 0.2 0.2"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".super-mamba" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for name in "a.jpg", "b.jpg", "c.png":
        Image.open(RELEASE / "scene.png").save(folder / name)
    return folder


def test_predict_keeps_the_users_files_and_replaces_its_own(photos, tmp_path, capsys):
    out = write(tmp_path / "out", {"a.jpg": None, "predictions.json": "[1]", "skipped.txt": "mine"})
    (out / "b.jpg").symlink_to(out / "a.jpg")
    mine = contents(out)
    assert command("predict", MODEL, photos, "--out", out) == 0
    first = contents(out)
    assert [first[name] for name in ("a.jpg", "b.jpg", "skipped.txt")] == [mine["a.jpg"], mine["a.jpg"], b"mine"]
    assert first.keys() - mine.keys() == {"a.boxes.jpg", "b.boxes.jpg", "c.png.jpg", "predictions.json.bak"}
    assert first["predictions.json.bak"] == b"[1]"
    assert "predictions.json.bak" in capsys.readouterr().out
    assert command("predict", MODEL, photos, "--out", out, "--score-thr", 0.9) == 0
    assert contents(out).keys() == first.keys()
    assert contents(out)["a.boxes.jpg"] != first["a.boxes.jpg"]


def test_drawings_beside_their_sources_are_not_sources_of_the_next_run(photos):
    for name in "a.jpg", "b.jpg":
        (photos / name).unlink()
    for out in photos, photos, photos / "first", photos / "first":
        assert command("predict", MODEL, photos / "c.png" if out != photos else photos, "--out", out) == 0
    assert contents(photos).keys() == {"c.png"} | {
        x + y for x in ("", "first/") for y in ("c.png.jpg", "predictions.json")
    }


def test_a_failing_run_loses_no_earlier_boxes(photos, tmp_path):
    words = "predict", MODEL, photos, "--out", tmp_path / "out", "--no-draw"
    assert command(*words) == 0
    good = contents(tmp_path / "out")["predictions.json"]
    write(photos, {"a.jpg": "broken"})
    assert command(*words) == command(*words) == 1
    after = contents(tmp_path / "out")
    assert (after.keys(), after["predictions.earlier.json"]) == ({"predictions.json", "predictions.earlier.json"}, good)
    assert {entry["file_name"] for entry in json.loads(after["predictions.json"])} == {"b.jpg", "c.png"}
    write(photos, {"b.jpg": "broken", "c.png": "broken"})
    assert command(*words) == 1
    assert contents(tmp_path / "out") == after


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_keeps_its_work_beside_the_earlier_results(tmp_path, monkeypatch, capsys, number):
    video = write_video(tmp_path / "a.mkv", [np.array(Image.open(RELEASE / "scene.png"))] * 6)
    words = "predict", MODEL, video, "--out", tmp_path / "out"
    assert command(*words) == 0
    earlier = contents(tmp_path / "out")
    calls = iter(range(9))
    monkeypatch.setattr(predictor, "detect", lambda *x: detect(*x) if next(calls) < 4 else signal.raise_signal(number))
    assert command(*words) == 128 + number
    after = contents(tmp_path / "out")
    assert after.items() > earlier.items()
    whole = json.loads(earlier["predictions.json"])
    assert json.loads(after["predictions.partial.json"]) == [entry for entry in whole if entry["frame"] < 4]
    assert {(entry["frame"], entry["time"]) for entry in whole} == {(n, n / 25) for n in range(6)}
    assert len(list(Video(tmp_path / "out/a.mkv.partial.mp4"))) == 4
    assert "predictions.partial.json" in capsys.readouterr().out


def test_the_boxes_so_far_are_valid_json_after_each_frame(tmp_path):
    """So they outlast `kill -9`."""
    job = SimpleNamespace(out=SimpleNamespace(path=tmp_path), records=lambda count: [dict(n=count)] * 2)
    with PredictionsSink(job) as sink:
        for count in range(1, 4):
            sink.add(count)
            assert len(json.loads(sink.path.read_bytes())) == 2 * count


def test_predict_follows_links_and_names_what_it_skips(photos, tmp_path, capsys):
    (photos / "night").symlink_to(shutil.copytree(photos, tmp_path / "disk"))
    (photos / "up").symlink_to(tmp_path)
    (photos / "latest.jpg").symlink_to("b.jpg")
    write(photos, {"mosaic.vrt": "<VRTDataset/>", "._a.jpg": "", "a.jpg.aux.xml": "<PAMDataset/>"})
    write(photos, {f"{number}.txt": "" for number in range(40)})
    assert command("predict", MODEL, photos, "--out", tmp_path / "out", "--no-draw") == 0
    names = {entry["file_name"] for entry in json.loads((tmp_path / "out/predictions.json").read_text())}
    assert names == {folder + name for folder in ("", "night/") for name in ("a.jpg", "b.jpg", "c.png")}
    printed = capsys.readouterr().out
    assert [name in printed for name in ("mosaic.vrt", "/up", "latest.jpg", "aux.xml", "._a")] == [1, 1, 1, 0, 0]
    assert len((tmp_path / "out/skipped.txt").read_text().splitlines()) == 43


def test_convert_keeps_edited_labels_and_retires_a_split_that_would_leak(tmp_path):
    files = {
        f"{split}/{split}.{x}": text for split in ("train", "val", "test") for x, text in (("png", None), ("txt", ROW))
    }
    source, out = write(tmp_path / "set", files | {"classes.txt": "car"}), tmp_path / "set/out"
    assert command("convert", "yolo", source, out) == command("convert", "yolo", source, out) == 0
    assert contents(out).keys() == {"train.json", "val.json", "test.json"}
    edited = (out / "val.json").read_text().replace("car", "van")
    (out / "val.json").write_text(edited)
    write(source, {"data.yaml": "names: [car]\ntrain: [train, test]\nval: val"})
    assert command("convert", "yolo", source, out) == 0
    assert contents(out)["val.json.bak"] == edited.encode()
    assert contents(out).keys() == {"train.json", "val.json", "val.json.bak", "test.json.bak", "skipped.txt"}


def test_evaluate_and_plots_keep_the_users_files(tmp_path):
    write(tmp_path, {"metrics.json": "mine", "curves/pr.png": "mine", "heat.png": "mine", "found.json": "[]"})
    for _ in range(2):
        assert command("evaluate", RELEASE / "labels.json", tmp_path / "found.json", "--out", tmp_path) == 0
        assert (
            command("plot", "heatmaps", RELEASE / "best.pth", RELEASE / "scene.png", "--out", tmp_path / "heat.png")
            == 0
        )
    kept = {name: content for name, content in contents(tmp_path).items() if ".bak" in name}
    assert kept == dict.fromkeys(["metrics.json.bak", "curves/pr.png.bak", "heat.png.bak"], b"mine")


@pytest.mark.parametrize("option", ["--data", "--split", "--score-thr"])
def test_an_option_given_twice_is_refused(option, capsys):
    with pytest.raises(SystemExit):
        command("test", "super-mamba_n", "best.pth", option, "0.1", option, "0.2")
    assert f"{option}: is given twice" in capsys.readouterr().err
