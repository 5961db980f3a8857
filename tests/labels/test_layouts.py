"""Images, labels and splits are found wherever tools and people put them, and every other file is named."""

import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from commands import command
from label_files import boxes_of, converted, write
from super_mamba.apis.convert import convert
from super_mamba.errors import InputError
from super_mamba.labels.folder_names import split_name

# Every image has one box, whose left side tells the images apart. Namesakes in train and val are on purpose.
LEFTS = {"train": {"a": 10, "b": 20}, "val": {"a": 30, "c": 40}}
SUFFIXES = dict(voc="xml", yolo="txt", dota="txt")


def label(kind, left):
    sides = f"<xmin>{left}</xmin><ymin>10</ymin><xmax>{left + 10}</xmax><ymax>20</ymax>"
    return dict(
        voc=f"<annotation><object><name>ship</name><bndbox>{sides}</bndbox></object></annotation>",
        yolo=f"0 {(left + 5) / 100} 0.3 0.1 0.2\n",
        dota=f"{left} 10 {left + 10} 10 {left + 10} 20 {left} 20 ship 0\n",
    )[kind]


def files_of(kind, images, labels, folders=("train", "val"), lefts=LEFTS):
    files = {"classes.txt": "ship"} if kind == "yolo" else {}
    for folder, by_stem in zip(folders, lefts.values(), strict=True):
        for stem, left in by_stem.items():
            files[f"{images.format(folder)}/{stem}.png"] = None
            files[f"{labels.format(folder)}/{stem}.{SUFFIXES[kind]}"] = label(kind, left)
    return files


def lefts_of(conversion):
    return {
        split: {scene.path.stem: scene.boxes[0].corners[0] if scene.boxes else None for scene in scenes}
        for split, scenes in conversion.splits.items()
    }


def skipped_names(conversion):
    return {path.relative_to(conversion.source.root).as_posix() for path in conversion.source.unused()}


def coco(lefts, name="{}.png"):
    return dict(
        images=[dict(id=left, file_name=name.format(stem)) for stem, left in lefts.items()],
        annotations=[dict(image_id=left, category_id=1, bbox=[left, 10, 10, 10]) for left in lefts.values()],
        categories=[dict(id=1, name="ship")],
    )


@pytest.mark.parametrize("kind", SUFFIXES)
@pytest.mark.parametrize(
    ("images", "labels", "folders"),
    [
        ("images/{}", "labels/{}", ("train", "val")),
        ("{}/images", "{}/labels", ("Training", "Validation")),
        ("{}", "{}", ("obj_Train_data", "obj_Valid_data")),
        ("download/set 1/{}/JPEGImages", "download/set 1/{}/Annotations", ("train2017", "val2017")),
        ("{}/photos", "{}/boxes", ("VisDrone2019-DET-train", "VisDrone2019-DET-val")),
        ("photos/{}/night", "gt/{}/night", ("trainset", "eval")),
        ("{}/images/part1/images", "{0}/labelTxt/DOTA_{0}", ("train", "val")),
        ("{}_images", "{}_labels", ("train", "valid")),
        ("{}/images", "labels/{}", ("训练集", "验证集")),
        ("train_data/{}", "train_data/{}", ("train", "dev")),
    ],
)
def test_split_folders(tmp_path, kind, images, labels, folders):
    conversion = converted(kind, write(tmp_path, files_of(kind, images, labels, folders)))
    assert (lefts_of(conversion), skipped_names(conversion)) == (LEFTS, set())


FLAT = {"train": {"a": 10, "b": 20}, "val": {"c": 30, "d": 40}}


@pytest.mark.parametrize("kind", [*SUFFIXES, "coco"])
@pytest.mark.parametrize(
    "lists",
    [
        {"train.txt": "a\nb", "val.txt": "c\nd"},
        {"splits/Training.TXT": "./images/a.png\nimages\\b.jpg", "splits/validation.txt": "C.PNG\n\nd.png\n"},
        {"train_list.txt": "images/a.png labels/a.xml\nimages/b.png labels/b.xml", "val_list.txt": "c 1\nd 1"},
        {"train.txt": "/home/x/set/images/a.png\n/home/x/set/images/b.png", "valid.txt": "D:\\c.png\nD:\\d.png"},
        {"lists/trainval.txt": "a\nb\nc\nd", "lists/train.txt": "a\nb"},
        {"val.txt": "c\nd", "test.txt": ""},
        {
            "ImageSets/Main/train.txt": "a\nb",
            "ImageSets/Main/val.txt": "c\nd",
            "ImageSets/Main/ship_val.txt": "a -1\nc 1",
            "ImageSets/Layout/train.txt": "c",
        },
    ],
)
def test_split_lists(tmp_path, kind, lists):
    files = files_of("voc" if kind == "coco" else kind, "images", "labels", lefts=FLAT)
    files |= {"all.json": coco(FLAT["train"] | FLAT["val"])} if kind == "coco" else {}
    assert lefts_of(converted(kind, write(tmp_path, files | lists))) == FLAT


def test_each_part_of_a_dataset_has_its_own_lists(tmp_path):
    files = files_of("voc", "{}/JPEGImages", "{}/Annotations", ("VOC2007", "VOC2012"))
    files |= {"VOC2007/ImageSets/Main/train.txt": "a\nb", "VOC2012/ImageSets/Main/val.txt": "a\nc"}
    assert lefts_of(converted("voc", write(tmp_path, files))) == LEFTS


@pytest.mark.parametrize(
    ("label_file", "images", "name"),
    [
        ("{}/_annotations.coco.json", "{}", "{}.png"),
        ("annotations/instances_{}2017.json", "images/{}2017", "{}.png"),
        ("Labels/{}.json", "{}/frames", "{}.png"),
        ("{}/labels.json", "{}/data", "{}.png"),
        ("{}/result.json", "{}/images", "/label-studio/data/upload/3/{}.png"),
        ("{}/result.json", "{}/images", "images\\3/{}.PNG"),
    ],
)
def test_coco_layouts(tmp_path, label_file, images, name):
    files = {label_file.format(split): coco(lefts, name) for split, lefts in LEFTS.items()}
    files |= {f"{images.format(split)}/{stem}.png": None for split in LEFTS for stem in LEFTS[split]}
    conversion = converted("coco", write(tmp_path, files | {"meta.json": {"a": 1}}))
    assert (lefts_of(conversion), skipped_names(conversion)) == (LEFTS, {"meta.json"})


@pytest.mark.parametrize(
    "settings",
    [
        "Train: images/train\nValidation: images/val",
        "train: images/train",
        "train: images\nval: images",
        "path: /content/set\ntrain: /content/set/images/train\nval: C:\\set\\images\\val",
        "train: set/images/train\nval: set/images/val",
        "nc: 1",
        "train: Images/TRAIN\nval: images\\Val",
    ],
)
@pytest.mark.parametrize("source", [".", "set.yml"])
def test_yolo_settings(tmp_path, settings, source):
    write(tmp_path, files_of("yolo", "images/{}", "labels/{}") | {"set.yml": f"names: [ship]\n{settings}"})
    assert lefts_of(converted("yolo", tmp_path / source)) == LEFTS


def test_yolo_settings_may_point_outside_their_folder(tmp_path):
    files = files_of("yolo", "sets/ships/images/{}", "sets/ships/labels/{}")
    files["cfg/ships.yaml"] = "path: ../sets/ships\ntrain: images/train\nval: val.txt\nnames: [ship]"
    files["sets/ships/val.txt"] = "./images/val/a.png\n./images/val/c.png"
    assert lefts_of(converted("yolo", write(tmp_path, files) / "cfg/ships.yaml")) == LEFTS


@pytest.mark.parametrize("kind", SUFFIXES)
def test_every_other_file_is_named(tmp_path, kind, capsys):
    suffix, source = SUFFIXES[kind], tmp_path / "set"
    others = {
        f"labels/val/b.{suffix}": label(kind, 50),
        "images/train/x.heic": "",
        "runs/a.png": None,
        ".old/a.png": None,
    }
    others |= {"images/spare/e.png": None, f"labels/spare/e.{suffix}": label(kind, 60)}
    write(source, files_of(kind, "images/{}", "labels/{}") | others | {"images/train/._a.png": "", ".DS_Store": ""})
    (source / "images/val/gone.png").symlink_to("nowhere.png")
    (source / "images/loop").symlink_to(source)
    assert lefts_of(converted(kind, source)) == LEFTS
    assert command("convert", kind, source, tmp_path / "out") == 0
    for text in capsys.readouterr().out, (tmp_path / "out/skipped.txt").read_text():
        for name in f"val/b.{suffix}", "x.heic", "runs/a.png", ".old", "spare/e.png", "gone.png", "loop":
            assert name in text
        assert "._a" not in text


@pytest.mark.parametrize("kind", SUFFIXES)
def test_linked_folders_are_read_under_their_own_names(tmp_path, kind):
    write(tmp_path, files_of(kind, "disk/{}", "set/labels/{}", ("x", "y")))
    (tmp_path / "set/images").mkdir()
    for split, folder in zip(LEFTS, "xy", strict=True):
        (tmp_path / "set/images" / split).symlink_to(tmp_path / "disk" / folder)
        (tmp_path / "set/labels" / folder).rename(tmp_path / "set/labels" / split)
    assert lefts_of(converted(kind, write(tmp_path / "set", {"classes.txt": "ship"}))) == LEFTS


@pytest.mark.parametrize(
    ("kind", "changes", "message"),
    [
        ("voc", {"images/a.jpg": None}, r"could be any of 2 images, such as \S+a.jpg or \S+a.png"),
        ("voc", {"images/a.xml": label("voc", 70)}, r"Both \S+a.xml and \S+a.xml could hold the labels"),
        ("voc", {"train.txt": "a\nb", "val.txt": "\n"}, "val.txt lists no images"),
        ("voc", {"train.txt": "a\nnight/b"}, "train.txt, line 2: there is no image for 'night/b'"),
        ("voc", {"1/train.txt": "a", "1/val.txt": "b", "2/train.txt": "b"}, "give b.png different splits"),
        ("voc", {"val/e.png": None}, "looks like the val split"),
        ("yolo", {"labels/classes.txt": "boat"}, "list different classes"),
        ("yolo", {"data.yaml": "names: [a]\ntrain: images\nval: night/images"}, "night/images, which does not exist"),
        ("yolo", {"x.yaml": "names: [a]", "y.yaml": "names: [b]"}, "Give one of them as the source"),
        ("coco", {"x.json": coco({"a": 1}), "y.json": coco({"a": 2})}, r"x.json and \S+y.json label a.png"),
        ("coco", {"x.json": coco({"a": 1, "night/b": 2})}, "lists night/b.png, which is not in"),
        ("coco", {"x.json": coco({"e": 1}), "1/e.png": None, "2/e.png": None}, "could be any of 2 images"),
        ("coco", {"x.json": coco({"1/a": 1, "2/a": 2})}, "both '1/a.png' and '2/a.png' could be"),
    ],
)
def test_what_is_ambiguous_or_missing_is_refused(tmp_path, kind, changes, message):
    write(tmp_path, files_of("voc" if kind == "coco" else kind, "images", "labels", lefts=FLAT) | changes)
    with pytest.raises(InputError, match=message):
        converted(kind, tmp_path)


@pytest.mark.parametrize(
    ("name", "split"),
    [("test-dev", "test"), ("TrainImages", "train"), ("train_val", "trainval"), ("trainval35k", "trainval")]
    + [(name, None) for name in ("interval", "latest", "terrain", "valley", "train_test_split", "trains", "devkit")],
)
def test_names_of_splits(name, split):
    assert getattr(split_name(name), "split", None) == split


def numbered_files(numbers):
    return {x: text for n in numbers for x, text in ((f"{n}.png", None), (f"{n}.xml", label("voc", 10)))}


@given(st.integers(0, 10**6))
def test_adding_images_moves_none_between_the_automatic_splits(tmp_path_factory, first):
    source = write(tmp_path_factory.mktemp("set"), numbered_files(range(first, first + 80, 2)))
    before = lefts_of(converted("voc", source))
    after = lefts_of(converted("voc", write(source, numbered_files(range(first + 1, first + 80, 2)))))
    assert all(before[split].keys() <= after[split].keys() for split in ("train", "val"))
    assert 4 <= len(after["val"]) <= 32


def test_images_keep_the_splits_of_an_earlier_conversion(tmp_path):
    """As when that was made by a release that split in another way."""
    source = write(tmp_path / "set", numbered_files(range(20)) | {"val.txt": "0\n1\n2\n3"})
    convert("voc", source, tmp_path / "out")
    (source / "val.txt").unlink()
    assert set(lefts_of(converted("voc", source))["val"]) != set("0123")
    assert set(lefts_of(convert("voc", source, tmp_path / "out"))["val"]) == set("0123")


@pytest.mark.parametrize(
    "row",
    [
        "0 0.5 0.4 0.2 0.4 0.93",
        "0 0.5 0.4 0.2 0.4 0.93 17",
        "0 0.5 0.4 0.2 0.4 0.45 0.3 2 0 0 0",
        "0 0.4 0.2 0.6 0.2 0.6 0.6 0.4 0.6 0.93",
        "0 0.4 0.2 0.6 0.2 0.5 0.6",
        "0,0.5,0.4,0.2,0.4",
        "0, 0.5, 0.4, 0.2, 0.4",
        "0;0,5;0,4;0,2;0,4",
        "0.0\t0,5\t0,4\t0,2\t4e-1",
    ],
)
def test_forms_of_a_yolo_row(tmp_path, row):
    write(tmp_path, {"classes.txt": "ship", "a.png": None, "a.txt": f"{row}\n{row}"})
    assert boxes_of(converted("yolo", tmp_path).scenes()) == [("ship", (40, 10, 60, 30))]


def test_key_points_with_no_visibility_are_no_polygon(tmp_path):
    files = {"data.yaml": "names: [a]\nkpt_shape: [2, 2]", "a.png": None, "a.txt": "0 0.5 0.4 0.2 0.4 0.1 0.1 0.9 0.9"}
    assert boxes_of(converted("yolo", write(tmp_path, files)).scenes()) == [("a", (40, 10, 60, 30))]


@pytest.mark.parametrize(
    "shape",
    [
        "<bndbox><xmin>40</xmin><ymin>20</ymin><xmax>60</xmax><ymax>30</ymax></bndbox>"
        "<attributes><attribute><name>rotation</name><value>90.0</value></attribute></attributes>",
        "<robndbox><cx>50</cx><cy>25</cy><w>20</w><h>10</h><angle>1.570796</angle></robndbox>",
        "<rotated_bndbox><x1>55</x1><y1>15</y1><x2>55</x2><y2>35</y2><x3>45</x3><y3>35</y3><x4>45</x4><y4>15</y4>"
        "</rotated_bndbox>",
    ],
)
def test_rotated_voc_boxes_in_a_declared_encoding(tmp_path, shape):
    text = f'<?xml version="1.0" encoding="Shift_JIS"?><annotation><object><name>船</name>{shape}</object></annotation>'
    (write(tmp_path, {"a.png": None}) / "a.xml").write_bytes(text.encode("shift_jis"))
    (box,) = converted("voc", tmp_path).boxes()
    assert (box.name, box.corners, box.polygons) == ("船", (45, 15, 55, 35), [[55, 15, 55, 35, 45, 35, 45, 15]])


def test_coco_as_labelling_tools_write_it(tmp_path):
    labels = dict(
        images=[dict(id=n, file_name="a.png", width=None, height=None) for n in (1, 2)],
        categories=[dict(id=0, name="set"), dict(id=1, name="Car", supercategory="set"), dict(id=2, name="car")],
        annotations=[
            dict(image_id=1, category_id=1, bbox=[40, 20, 20, 10], attributes=dict(rotation=90)),
            dict(image_id=2.0, category_id=2, bbox=[], segmentation=[[1, 1, 9, 9, 9, 1, 1, 9]]),
        ],
    )
    conversion = converted("coco", write(tmp_path, {"a.png": None, "result.json": labels}))
    assert conversion.classes == ["Car"]
    assert boxes_of(conversion.scenes()) == [("Car", (45, 15, 55, 35)), ("Car", (1, 1, 9, 9))]
    assert any(re.search("cross themselves.*box 1 of a.png", note) for note in conversion.notes)


def test_windows_drives_give_whole_paths(tmp_path, monkeypatch):
    def across_drives(path, start):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    write(tmp_path / "set", files_of("voc", "{}", "{}"))
    monkeypatch.setattr("os.path.relpath", across_drives)
    convert("voc", tmp_path / "set", tmp_path / "out")
    assert f'"{Path(tmp_path, "set/val/c.png").resolve()}"' in (tmp_path / "out/val.json").read_text()


def test_darknets_valid_is_the_val_split_whatever_its_list_is_called(tmp_path):
    files = files_of("yolo", "obj", "obj", lefts=FLAT) | {"obj.data": "train = data/a.list\nvalid = data/test.txt"}
    files |= {"a.list": "data/obj/a.png\ndata/obj/b.png", "test.txt": "data/obj/c.png\ndata/obj/d.png"}
    assert lefts_of(converted("yolo", write(tmp_path, files))) == FLAT


@pytest.mark.parametrize("kind", SUFFIXES)
def test_labels_are_not_given_to_namesakes_in_another_folder(tmp_path, kind):
    files = files_of(kind, "images/{}", "labels/{}")
    files |= {"images/train/day/e.png": None, f"labels/train/night/e.{SUFFIXES[kind]}": label(kind, 50)}
    conversion = converted(kind, write(tmp_path, files))
    assert lefts_of(conversion)["train"].get("e") is None
    assert f"labels/train/night/e.{SUFFIXES[kind]}" in skipped_names(conversion)
