import json
import re
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO

from commands import command, error_of
from label_files import converted, write
from super_mamba.apis.convert import convert
from super_mamba.errors import InputError
from super_mamba.labels.coco_file import read_split


def xml(*objects, size=(100, 80)):
    sides = "".join(f"<{side}>{{}}</{side}>" for side in ("xmin", "ymin", "xmax", "ymax"))
    items = "".join(
        f"<object>\n<name>{name}</name><bndbox>{sides.format(*box)}</bndbox></object>\n" for name, *box in objects
    )
    return f"<annotation>\n<size><width>{size[0]}</width><height>{size[1]}</height></size>\n{items}</annotation>\n"


def write_voc(folder, labels, **lists):
    for name in ("Annotations", "JPEGImages", "ImageSets/Main"):
        (folder / name).mkdir(parents=True)
    for stem, text in labels.items():
        (folder / "Annotations" / f"{stem}.xml").write_bytes(text.encode())
        Image.new("L", (100, 80)).save(folder / "JPEGImages" / f"{stem}.jpg")
    for split, text in lists.items():
        (folder / "ImageSets/Main" / f"{split}.txt").write_bytes(text.encode())
    return folder


def contents(conversion):
    return {split: [(scene.path.stem, scene.boxes) for scene in scenes] for split, scenes in conversion.splits.items()}


LABELS = {"a": xml(("car", 1, 2, 30, 40)), "b.1": xml(("人", 5, 5, 8.5, 8), ("car", 0, 0, 9, 9)), "c": xml()}
coordinates = st.integers(-20, 120)


@given(st.lists(st.tuples(st.sampled_from(["car", "big van"]), *[coordinates] * 4), max_size=8))
def test_every_box_is_kept_or_accounted_for(objects):
    objects = [("car", 1, 1, 5, 5), *objects]
    with tempfile.TemporaryDirectory() as name:
        conversion = convert("voc", write_voc(Path(name), {"a": xml(*objects)}), Path(name, "out"))
        (scene,) = read_split(Path(name, "out/train.json")).scenes
        assert scene.path.is_file()
    expected = []
    for label, x1, y1, x2, y2 in objects:
        columns, rows = (
            sorted(set(range(*sorted(ends))) & set(range(size))) for ends, size in (((x1, x2), 100), ((y1, y2), 80))
        )
        if columns and rows:
            expected.append((label, (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1)))
    expected = list(dict.fromkeys(expected))  # a repeated box counts once
    assert [(box.name, box.corners) for box in scene.boxes] == expected
    assert len(conversion.dropped) == len(objects) - len(expected)


@pytest.mark.parametrize(
    "train",
    ["\ufeffa\r\nb.1\r\n", "a\rb.1", "\n a \n\n b.1\t\n\n", "A\nB.1\n", "a.jpg\nJPEGImages\\b.1.JPG\n", "a\nb.1\na\n"],
)
def test_lists_as_people_save_them(tmp_path, train):
    clean = converted("voc", write_voc(tmp_path / "clean", LABELS, train="a\nb.1\n", val="c\n"))
    labels = {stem: "\ufeff" + text.replace("\n", "\r\n").replace("<name>", "<name> ") for stem, text in LABELS.items()}
    messy = write_voc(tmp_path / "messy", labels, train=train, val="c")
    (messy / "JPEGImages/a.jpg").rename(messy / "JPEGImages/a.JPG")
    (messy / "Annotations/._a.xml").write_bytes(b"\0\5\26\7")
    (messy / "Annotations").rename(messy / "annotations")
    assert contents(converted("voc", messy)) == contents(clean)
    assert clean.classes == ["car", "人"]


def test_names_that_differ_in_case_are_one_class(tmp_path):
    conversion = converted(
        "voc", write_voc(tmp_path, {"a": xml(*[(name, n, 1, 5, 5) for n, name in enumerate(["Car", "car", "car"])])})
    )
    assert [box.name for box in conversion.boxes()] == ["car"] * 3
    assert "'Car'" in conversion.notes[0]


def test_accents_as_macos_stores_them(tmp_path):
    objects = [(name, 1, 1, 5, 5) for name in ("caf\u00e9", "cafe\u0301")]
    assert converted("voc", write_voc(tmp_path, {"a": xml(*objects)})).classes == ["caf\u00e9"]


def test_trainval_does_not_leak_into_val(tmp_path):
    splits = converted("voc", write_voc(tmp_path, LABELS, trainval="a\nb.1\nc", val="c")).splits
    assert [scene.path.stem for scene in splits["train"]] == ["a", "b.1"]


@pytest.mark.parametrize(
    ("labels", "lists", "message"),
    [
        ({"a": "<annotation>"}, {}, r"a\.xml cannot be read as XML"),
        ({"a": "<html/>"}, {}, r"a\.xml is not a VOC file"),
        ({"a": '<!DOCTYPE a [<!ENTITY e "x">]><annotation>&e;</annotation>'}, {}, r"a\.xml cannot be read as XML"),
        ({"a": xml(size=(200, 160))}, {}, "labels a 200x160 image"),
        ({}, dict(train="a\nz\n"), r"train\.txt, line 2: there is no image for 'z'"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(tmp_path, capsys, labels, lists, message):
    status = command("convert", "voc", write_voc(tmp_path, LABELS | labels, **lists), tmp_path / "out")
    assert re.search(message, error_of(status, capsys))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (("car", "1,5", 2, 3, 4), "'1,5' is not"),
        (("car", "nan", 2, 3, 4), "'nan' is not"),
        (("", 1, 2, 3, 4), "no name"),
    ],
)
def test_a_bad_object_is_named_by_line_and_costs_nothing_else(tmp_path, capsys, bad, cause):
    assert command("convert", "voc", write_voc(tmp_path, {"a": xml(("car", 1, 1, 5, 5), bad)}), tmp_path / "out") == 0
    for text in (capsys.readouterr().out, (tmp_path / "out/dropped.txt").read_text()):
        assert re.search(rf"a\.xml, line 5: .*{cause}", text)
    assert len(read_split(tmp_path / "out/train.json").scenes[0].boxes) == 1


def test_an_image_in_two_lists_leaves_train(tmp_path):
    conversion = converted("voc", write_voc(tmp_path, LABELS, train="a\nc", val="c"))
    assert [scene.path.stem for scene in conversion.scenes()] == ["a", "c"]
    assert any("c.jpg" in note for note in conversion.notes)


def test_hit_uav_refuses_other_classes(tmp_path):
    with pytest.raises(InputError, match="'人'"):
        converted("hit-uav", write_voc(tmp_path, LABELS))


def test_real_hit_uav(real_data, tmp_path):
    assert command("convert", "hit-uav", real_data / "hit-uav", tmp_path) == 0
    coco = COCO(tmp_path / "val.json")
    counts = Counter((coco.cats[box["category_id"]]["name"], box["iscrowd"]) for box in coco.anns.values())
    objects = {"Person": 1168, "Car": 719, "Bicycle": 554, "OtherVehicle": 12}
    assert counts == {(name, crowd): 7 if crowd else count for name, count in objects.items() for crowd in (0, 1)}
    assert all((tmp_path / image["file_name"]).is_file() for image in coco.imgs.values())
    assert len(json.loads((tmp_path / "train.json").read_text())["images"]) == 2029


ROTATED = "<robndbox><cx>50</cx><cy>25</cy><w>40</w><h>10</h><angle>1.5707963</angle></robndbox>"
UPRIGHT = "<bndbox><xmin>44</xmin><ymin>4</ymin><xmax>56</xmax><ymax>46</ymax></bndbox>"
CORNERS = "<x1>55</x1><y1>5</y1><x2>55</x2><y2>45</y2><x3>45</x3><y3>45</y3><x4>45</x4><y4>5</y4>"


def car(*shapes):
    return f"<annotation><object><name>Car</name>{''.join(shapes)}</object></annotation>"


@pytest.mark.parametrize(
    "shape", [ROTATED, *(f"<{x}>{CORNERS}</{x}>" for x in ("rotated_bndbox", "polygon"))], ids=range(3)
)
def test_an_object_with_both_kinds_of_box_keeps_both(tmp_path, shape):
    files = {"a.jpg": None, "a.xml": car(shape, UPRIGHT), "b.jpg": None, "b.xml": car(shape)}
    boxes = converted("voc", write(tmp_path, files)).boxes()
    assert sorted(box.corners for box in boxes) == [(44, 4, 56, 46), (45, 5, 55, 45)]
    assert [box.polygons for box in boxes] == [[[55, 5, 55, 45, 45, 45, 45, 5]]] * 2


@pytest.mark.parametrize(
    "folders",
    [
        ["JPEGImages", "Annotations", "JPEGImages", "RotatedAnnotations"],
        ["normal_xml/JPEGImages", "normal_xml/Annotations", "rotate_xml/JPEGImages", "rotate_xml/Annotations"],
    ],
)
def test_hit_uav_gives_the_kind_of_labels_that_is_asked_for(tmp_path, folders):
    write(
        tmp_path, {f"{folders[0]}/{x}.jpg": None for x in "ab"} | {f"{folders[1]}/{x}.xml": car(UPRIGHT) for x in "ab"}
    )
    with pytest.raises(InputError, match="no oriented labels"):
        converted("hit-uav", tmp_path, oriented=True)
    write(
        tmp_path, {f"{folders[2]}/{x}.jpg": None for x in "ab"} | {f"{folders[3]}/{x}.xml": car(ROTATED) for x in "ab"}
    )
    assert [box.corners for box in converted("hit-uav", tmp_path).boxes()] == [(44, 4, 56, 46)] * 2
    assert [box.corners for box in converted("hit-uav", tmp_path, oriented=True).boxes()] == [(45, 5, 55, 45)] * 2
