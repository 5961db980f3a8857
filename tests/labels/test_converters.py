"""Each format, on made-up files and on its real sample. VOC and HIT-UAV are in test_voc.py."""

import json
import shutil
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from commands import command, error_of, quick_train
from label_files import boxes_of, converted, write
from super_mamba.errors import InputError
from super_mamba.labels.coco_file import read_split
from super_mamba.labels.conversion import Conversion
from super_mamba.labels.formats.dota import add_dota_boxes
from super_mamba.labels.patches import windows
from super_mamba.labels.scenes import Scene
from super_mamba.labels.source import SourceFolder


def test_vedai_reads_both_layouts_alike(tmp_path):
    images = {f"Vehicules512/00000007_{kind}.png": None for kind in ("co", "ir")}
    aggregate = "00000007 15 25 0.1 10 20 21 11 30 31 41 40 011 1 0\n00000007 5 5 0 1 9 9 1 1 1 9 9 031 1 5\n"
    own = "15 25 0.1 11 1 0 10 20 21 11 30 31 41 40\r\n33.6 17.9 11 1 0\r\n5 5 0 31 1 0 1 9 9 1 1 1 9 9\r\n"
    first = converted("vedai", write(tmp_path / "a", images | {"Annotations512/annotation512.txt": aggregate}))
    second = converted("vedai", write(tmp_path / "b", images | {"Annotations512/00000007.txt": own}), classes=9)
    assert boxes_of(first.scenes()) == [("pickup", (10, 30, 21, 41)), (None, (1, 1, 9, 9))]
    assert boxes_of(second.scenes()) == [("pickup", (10, 30, 21, 41)), ("plane", (1, 1, 9, 9))]
    assert first.boxes()[0].polygons == second.boxes()[0].polygons == [[10, 30, 20, 31, 21, 41, 11, 40]]
    assert "00000007.txt, line 2: the row has 5 columns" in second.dropped[0]


def test_vedai_whole_label_set_and_folds(real_data, tmp_path):
    shutil.copytree(real_data / "vedai/Annotations512", tmp_path / "Annotations512")
    blank = write(tmp_path, {"Vehicules512/blank.png": None}, (512, 512)) / "Vehicules512/blank.png"
    for number in range(1272):
        blank.with_name(f"{number:08d}_ir.png").hardlink_to(blank)
    paper, fold = converted("vedai", tmp_path), converted("vedai", tmp_path, fold=3)
    counts = Counter(box.name for box in paper.boxes())
    assert [counts[name] for name in [*paper.classes, None]] == [1377, 953, 397, 307, 204, 190, 171, 101, 48 + 4 + 3]
    assert [round(10 * len(paper.splits[name]) / len(paper.scenes())) for name in ("train", "test", "val")] == [7, 2, 1]
    assert len(fold.scenes()) == 1089 + 121 - 1  # image 688 has no labels at this size
    assert {x.path.stem[:8] for x in fold.splits["val"]} <= set(
        (tmp_path / "Annotations512/fold03test.txt").read_text().split()
    )


def test_m3fd_keeps_neighbouring_frames_together(tmp_path):
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>3</xmax><ymax>3</ymax></bndbox>"
    xml = f"<annotation><object><name>Lamp</name>{box}</object></annotation>"
    write(
        tmp_path,
        {
            name: text
            for n in range(200)
            for name, text in ((f"Ir/{n:05d}.png", None), (f"Annotation/{n:05d}.xml", xml))
        },
    )
    splits = converted("m3fd", tmp_path).splits
    assert {name: len(scenes) for name, scenes in splits.items()} == pytest.approx(
        dict(train=140, val=20, test=40), abs=10
    )
    assert len({(name, int(scene.path.stem) // 10) for name, scenes in splits.items() for scene in scenes}) == 20
    with pytest.raises(InputError, match=r"00000\.png has no colour partner"):
        converted("m3fd", tmp_path, modality="rgb+ir")
    with pytest.raises(InputError, match=r"Ir/00000\.png is 100x50, and its partner .* is 9x9"):
        converted("m3fd", write(tmp_path, {"Vis/00000.png": None}, (9, 9)), modality="rgb+ir")


def test_dota_as_downloaded(tmp_path, capsys):
    row = "10 10 30 12 28 40 8 38 {} {}\n"
    files = {f"{split}/images/P{n}.png": None for n, split in enumerate(["train", "val", "test"])}
    for n, split in enumerate(["train", "val"]):
        files[f"{split}/labelTxt-v1.0/labelTxt/P{n}.txt"] = row.format("ship", 0)
        files[f"{split}/labelTxt-v1.5/DOTA-v1.5_{split}/P{n}.txt"] = "gsd:null\n1 2 3\n" + row.format(
            "container-crane", 1
        )
        files[f"{split}/labelTxt-v1.5/DOTA-v1.5_{split}_hbb/P{n}.txt"] = ""
    assert "--version" in error_of(command("convert", "dota", write(tmp_path, files), tmp_path / "out"), capsys)
    assert command("convert", "dota", tmp_path, tmp_path / "out", "--version", "v1.5") == 0
    assert "P0.txt, line 2: the row has 3 columns" in capsys.readouterr().out
    val, test = (read_split(tmp_path / f"out/{name}.json") for name in ("val", "test"))
    (box,) = val.scenes[0].boxes
    assert (box.name, box.corners, box.difficult, box.polygons) == (
        "container-crane",
        (8, 10, 30, 40),
        1,
        [[10, 10, 30, 12, 28, 40, 8, 38]],
    )
    assert (len(val.category_ids), len(test.scenes), len(converted("dota", tmp_path, version="1.0").classes)) == (
        16,
        1,
        15,
    )


def test_dota_label_forms(real_data):
    def boxes(path):
        conversion = Conversion(SourceFolder(path))
        return add_dota_boxes(conversion, Scene(path, 5000, 5000), path).boxes, conversion.dropped

    original = boxes(real_data / "dota/train/labelTxt/P0003.txt")
    assert [boxes(path) for path in (real_data / "dota-label-forms").glob("P0003-*")] == [original] * 2
    for path in (real_data / "dota-label-forms").glob("P1*"):
        kept, dropped = boxes(path)
        assert len(kept) + len(dropped) == len(path.read_text().splitlines())
        assert all("no area" in reason for reason in dropped)


def test_mmrotate_windows_worked_cases():
    assert windows(2000, 1024, 1024, 200, [1]) == [(0, 0, 1024), (824, 0, 1024), (976, 0, 1024)]
    assert windows(1024, 1024, 1024, 500, [0.5, 1, 1.5]) == [
        (0, 0, 1024),
        *((x, y, 682) for x in (0, 342) for y in (0, 342)),
    ]
    assert windows(300, 200, 1024, 200, [0.5, 1]) == [(0, 0, 1024)]


@given(st.integers(1, 900), st.integers(1, 900), st.integers(100, 300), st.integers(0, 90))
def test_windows_cover_the_scene(width, height, size, gap):
    covered = np.zeros((height, width), bool)
    for left, top, side in windows(width, height, size, gap, [1]):
        covered[top : top + side, left : left + side] = True
    assert covered.all()


def test_patches_move_flag_and_ignore_objects(tmp_path):
    labels = "".join(f"{x} 10 {x + 10} 10 {x + 10} 20 {x} 20 ship 0\n" for x in (20, 52, 57))
    write(tmp_path, {"val/images/P1.png": None, "val/labelTxt/P1.txt": labels})
    assert command("convert", "dota", tmp_path, tmp_path / "out", "--patch-size", 60, "--gap", 10) == 0
    first, second = read_split(tmp_path / "out/val.json").scenes
    assert (first.path.name, second.path.name) == ("P1__60__0___0.png", "P1__60__40___0.png")
    assert [(box.corners[2], box.difficult, box.ignored) for box in first.boxes] == [
        (30, 0, False),
        (60, 2, False),
        (60, 2, True),
    ]
    assert [box.polygons[0][0] for box in second.boxes] == [12, 17]
    assert [Image.open(second.path).getpixel((5, y)) for y in (49, 50)] == [(0, 0, 0), (124, 116, 104)]


@pytest.mark.parametrize(
    "settings",
    [
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: [no, car]",
        "\ufeffpath: /gone\r\ntrain: [train/images]\r\nval: val.txt\r\ntest:\r\nnames:\r\n  0: no\r\n  1: car\r\n",
    ],
)
def test_yolo(tmp_path, settings):
    files = {
        "data.yaml": settings,
        "val.txt": "./valid/images/c.png\n",
        "valid/labels/c.txt": "0 0.1 0.2 0.3 0.2 0.2 0.6",
    }
    files |= {"train/labels/a.txt": "1 0.5 0.5 0.2 0.4\n\n2 0.5 0.5 0.1 0.1\n0 50 25 10 10\n0 .5 .5 .1\n"}
    conversion = converted(
        "yolo",
        write(tmp_path, files | dict.fromkeys(["train/images/a.jpg", "train/images/b.png", "valid/images/c.png"])),
    )
    assert boxes_of(conversion.splits["train"]) == [("car", (40, 15, 60, 35))]
    assert boxes_of(conversion.splits["val"]) == [("no", (10, 10, 30, 30))]
    assert len(conversion.splits["train"]) == 2
    assert [reason.split("a.txt, ")[1][:6] for reason in conversion.dropped] == ["line 3", "line 4", "line 5"]


def test_coco_classes_follow_names_across_splits(tmp_path):
    def coco(image, names):
        boxes = [dict(id=1, image_id="x", category_id=n, bbox=[1, 2, 3, 4]) for n in (0, 5)]
        categories = [dict(id=n, name=name) for n, name in enumerate(names)]
        return json.dumps(dict(images=[dict(id="x", file_name=image)], annotations=boxes, categories=categories))

    files = {"annotations/instances_train2017.json": coco("a.png", "pq"), "train2017/a.png": None}
    files |= {"annotations/instances_val2017.json": coco("b.png", "qrp"), "images/val2017/b.png": None}
    conversion = converted("coco", write(tmp_path, files))
    assert conversion.classes == ["p", "q", "r"]
    assert boxes_of(conversion.scenes()) == [("p", (1, 2, 4, 6)), ("q", (1, 2, 4, 6))]
    assert len(conversion.dropped) == 2


def test_own_pairs_train_and_test(scenes, tmp_path):
    for path in scenes.glob("images/*"):
        (tmp_path / "thermal").mkdir(exist_ok=True)
        Image.fromarray(np.array(Image.open(path)).astype(np.uint16) + 7700).save(
            tmp_path / "thermal" / f"{path.stem}.tif"
        )
    assert command("convert", "coco", scenes, tmp_path / "data", "--infrared", tmp_path / "thermal") == 0
    assert quick_train(tmp_path / "data", tmp_path, "--epochs", 1) == 0
    assert torch.load(tmp_path / "best.pth")["preprocessing"]["bands"] == 4
    words = ["--data", tmp_path / "data", "--work-dir", tmp_path, "--metric", "dota", "--show-dir", tmp_path / "shown"]
    assert command("test", "super-mamba_n", tmp_path / "best.pth", *words) == 0
    assert {path.name for path in tmp_path.glob("Task2_*")} == {"Task2_car.txt", "Task2_person.txt"}


@pytest.mark.parametrize(
    ("words", "images", "boxes", "bands"),
    [
        ("vedai --modality rgb+ir", 8, 22, 4),
        ("llvip", 8, 38, 1),
        ("m3fd --modality rgb", 2, 25, 3),
        ("dota", 7, 732 + 258, 3),
    ],
)
@pytest.mark.slow
def test_each_real_sample_converts_and_trains(real_data, tmp_path, words, images, boxes, bands):
    name, *options = words.split()
    assert command("convert", name, real_data / name, tmp_path / "data", *options) == 0
    scenes = [scene for path in tmp_path.glob("data/*.json") for scene in read_split(path).scenes]
    assert (len(scenes), len(boxes_of(scenes))) == (images, boxes)
    assert quick_train(tmp_path / "data", tmp_path, "--epochs", 2) == 0
    assert torch.load(tmp_path / "best.pth")["preprocessing"]["bands"] == bands
