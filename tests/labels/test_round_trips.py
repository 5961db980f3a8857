"""What a format's writer writes, its reader reads."""

import csv
import io
import tempfile
from pathlib import Path

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from label_files import boxes_of, converted, write
from super_mamba.errors import InputError
from super_mamba.labels.formats import WRITERS
from super_mamba.labels.scenes import Box, Scene, polygon_box, rotated_outline

NAMES = ["car", "Small Vehicle", "=1+1", "no", "7", "shape 1", "a<b>&c", "船", "x,y", "'=a"]
FILES = ["a.png", "b c.JPG", "night/a.png", "day/deep/c.d.png", "-e.png", "ü.png"]
WIDTH, HEIGHT = 200, 120


@st.composite
def datasets(draw, oriented):
    classes = draw(st.lists(st.sampled_from(NAMES), min_size=1, max_size=4, unique=True))
    scenes = []
    for file in draw(st.lists(st.sampled_from(FILES), min_size=1, max_size=4, unique=True)):
        boxes = []
        for cell in range(draw(st.integers(0 if scenes else 1, 3))):
            left, top, width, height = (draw(st.integers(100, 2000)) / 100 for _ in range(4))
            corners = tuple(
                round(x, 2) for x in (50 * cell + 20 + left, 30 + top, 50 * cell + 20 + left + width, 30 + top + height)
            )
            name = draw(st.sampled_from(classes))
            boxes.append(
                polygon_box(rotated_outline(corners, draw(st.integers(0, 359))), name)
                if oriented
                else Box(corners, name)
            )
        scenes.append(Scene(Path(file), WIDTH, HEIGHT, boxes, file_name=file))
    return scenes, classes


def outline(box):
    return shapely.Polygon(np.reshape(box.polygons[0], (-1, 2))) if box.polygons else shapely.box(*box.corners)


@pytest.mark.parametrize("oriented", [False, True])
@pytest.mark.parametrize("format_name", WRITERS)
@settings(max_examples=15)
@given(data=st.data())
def test_a_round_trip_keeps_every_image_and_box(format_name, oriented, data):
    scenes, classes = data.draw(datasets(oriented))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        write(folder / "photos", dict.fromkeys(scene.file_name for scene in scenes), (WIDTH, HEIGHT))
        files = WRITERS[format_name](scenes, classes)
        write(folder / "export", {file: content.decode() for file, content in files.items()})
        conversion = converted(format_name, folder / "export", images=[folder / "photos"])
    read = {scene.path.relative_to(folder / "photos").as_posix(): scene for scene in conversion.scenes()}
    assert (read.keys(), conversion.dropped) == ({scene.file_name for scene in scenes}, [])
    for scene in scenes:
        for box, again in zip(scene.boxes, read[scene.file_name].boxes, strict=True):
            assert again.name == box.name
            assert outline(box).hausdorff_distance(outline(again)) < 0.03


def test_the_layouts_are_those_that_labelling_tools_import():
    scenes = [Scene(Path(), 100, 50, [Box((10, 10, 30, 40), "a b", score=0.5)], file_name="x.jpg")]
    files = {name: writer(scenes, ["=c", "a b"]) for name, writer in WRITERS.items()}
    assert files["yolo"] == {
        "train/labels/x.txt": b"1 0.2 0.5 0.2 0.6\n",
        "train/classes.txt": b"=c\na b\n",
        "train.txt": b"train/images/x.jpg\n",
        "data.yaml": b"path: .\ntrain: train.txt\nnames:\n  0: =c\n  1: a b\n",
    }
    assert set(files["voc"]) == {"Annotations/x.xml", "ImageSets/Main/default.txt", "labelmap.txt"}
    assert files["dota"]["labelTxt/x.txt"] == b"10 10 30 10 30 40 10 40 a-b 0\n"
    assert b'"segmentation": []' in files["coco"]["annotations/instances_default.json"]


def test_names_stay_text_in_a_spreadsheet():
    scenes = [Scene(Path(), 9, 9, [Box((1, 1, 5, 5), "=cmd()")], file_name="@x.jpg")]
    _, row = csv.reader(io.StringIO(WRITERS["csv"](scenes, ["=cmd()"])["labels.csv"].decode()))
    assert row[:3] == ["'@x.jpg", "", "'=cmd()"]


@pytest.mark.parametrize("format_name", ["yolo", "voc", "dota"])
def test_two_images_never_share_a_label_file(format_name):
    with pytest.raises(InputError, match=r"a\.jpg and A\.png would share"):
        WRITERS[format_name]([Scene(Path(), 9, 9, file_name=name) for name in ("a.jpg", "A.png")], ["car"])


LABEL_STUDIO_COCO = dict(
    images=[dict(id=0, file_name="../../label-studio/data/media/upload/1/0a1b2c3d-a.png", width=100, height=50)],
    annotations=[dict(id=0, image_id=0, category_id=0, bbox=[40, 20, 20, 10], segmentation=[])],
    categories=[dict(id=0, name="car")],
)
ROW = "0 0.5 0.5 0.2 0.2"


@pytest.mark.parametrize(
    ("format_name", "files"),
    [
        ("yolo", {"classes.txt": "car", "labels/0a1b2c3d-a.txt": ROW, "notes.json": "{}"}),
        ("yolo", {"classes.txt": "car", "labels/0a1b2c3d__a.txt": ROW}),
        ("yolo", {"data.yaml": "names: [car]\ntrain: images/train", "labels/train/a.txt": ROW}),
        (
            "yolo",
            {
                "data.yaml": "names: [car]\ntrain: train.txt",
                "train.txt": "data/images/train/a.png",
                "labels/train/a.txt": ROW,
            },
        ),
        (
            "yolo",
            {
                "obj.names": "car",
                "obj.data": "train = data/train.txt",
                "train.txt": "data/obj_train_data/a.png",
                "obj_train_data/a.txt": ROW,
            },
        ),
        ("coco", {"result.json": LABEL_STUDIO_COCO}),
    ],
)
def test_an_export_takes_only_its_own_images_from_a_folder(tmp_path, format_name, files):
    photos = write(tmp_path / "photos", {"a.png": None, "b.png": None, "val/c.png": None})
    export = write(tmp_path / "export", files)
    conversion = converted(format_name, export, images=[photos])
    assert [scene.path.name for scene in conversion.scenes()] == ["a.png"]
    assert boxes_of(conversion.scenes()) == [("car", (40, 20, 60, 30))]
    with pytest.raises(InputError, match="--images"):
        converted(format_name, export)
