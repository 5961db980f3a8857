"""Several sources in one dataset, and the splits that are made for them."""

import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from commands import command, error_of
from label_files import boxes_of, converted, write
from super_mamba.apis.convert import convert
from super_mamba.labels.coco_file import read_split
from super_mamba.media.similarity import near_duplicates, signatures


def table(*rows):
    return "\n".join(["image,class,xmin,ymin,xmax,ymax", *rows])


def stems(conversion):
    return {split: {scene.path.stem for scene in scenes} for split, scenes in conversion.splits.items()}


def landscape(seed, width=200):
    noise = np.random.default_rng(seed).uniform(0, 255, (12, width // 10)).astype(np.uint8)
    return cv2.resize(noise, (width, 120), interpolation=cv2.INTER_CUBIC)


def labelled(folder, pictures):
    """Add pictures to a YOLO dataset."""
    write(folder, {"classes.txt": "car"} | {f"{name.rpartition('.')[0]}.txt": "0 0.5 0.5 0.2 0.2" for name in pictures})
    for name, picture in pictures.items():
        cv2.imwrite(str(folder / name), picture)
    return folder


def test_sources_are_joined_by_class_name_and_keep_their_splits(tmp_path):
    first = write(
        tmp_path / "a",
        {"x.png": None, "y.png": None, "train.csv": table("x,Car,1,1,9,9"), "val.csv": table("y,van,1,1,9,9")},
    )
    row = "{} 0.5 0.5 0.2 0.2"
    files = {"train/x.png": None, "train/x.txt": row.format(0), "test/z.png": None, "test/z.txt": row.format(1)}
    files |= {"val/w.png": None, "val/w.txt": row.format(2), "classes.txt": "boat\ncar\nlorry"}
    second = write(tmp_path / "b:1", files, (200, 100))
    renames = "--rename", "van=truck", "--rename", "LORRY=truck"
    assert command("convert", "csv", first, tmp_path / "out", "--also", f"yolo:{second}", *renames) == 0
    splits = {name: read_split(tmp_path / f"out/{name}.json") for name in ("train", "val", "test")}
    assert list(splits["val"].category_ids) == ["Car", "truck", "boat"]
    names = {name: [box[0] for box in boxes_of(split.scenes)] for name, split in splits.items()}
    assert names == dict(train=["Car", "boat"], val=["truck", "truck"], test=["Car"])


@pytest.mark.parametrize("is_copy", [False, True])
def test_a_later_source_corrects_its_own_classes_and_says_so(tmp_path, is_copy):
    rows = "x,car,1,1,9,9", "x,car,20,1,29,9", "x,boat,40,1,49,9"
    first = write(tmp_path / "a", {"val.csv": table(*rows), "train.csv": table("y,car,1,1,9,9")})
    for seed, name in enumerate("xy"):
        cv2.imwrite(str(first / f"{name}.png"), landscape(seed))
    second = write(tmp_path / "b", {"new.csv": table("x,car,1,1,9,9", "x,car,22,2,31,10")})
    if is_copy:
        shutil.copy(first / "x.png", second)
    conversion = converted("csv", first, also=[("csv", second)], images=[first])
    assert stems(conversion) == dict(train={"y"}, val={"x"})
    assert sorted(boxes_of(conversion.splits["val"])) == [
        ("boat", (40, 1, 49, 9)),
        ("car", (1, 1, 9, 9)),
        ("car", (22, 2, 31, 10)),
    ]
    (reason,) = conversion.dropped
    assert "val.csv, line 3" in reason


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--rename", "bus=car"], "'bus', which is not one of car"),
        (["--rename", "car"], "OLD=NEW"),
        (["--rename", "car=a", "--rename", "CAR=b"], "two new names"),
        (["--also", "yolo:absent"], "absent is not a folder"),
        (["--also", "kitti:."], "kitti is not a known format"),
        (["--images", "absent"], "absent is not a folder"),
    ],
)
def test_a_wrong_option_is_named(tmp_path, capsys, words, message):
    source = labelled(tmp_path / "a", {"x.png": landscape(0)})
    assert message in error_of(command("convert", "yolo", source, tmp_path / "out", *words), capsys)
    assert not (tmp_path / "out").exists()


def test_frames_of_a_video_and_copies_stay_on_one_side(tmp_path):
    pictures = {
        f"clip{clip}_{n:03d}.png": landscape(clip, 300)[:, 4 * n : 4 * n + 200] for clip in range(12) for n in range(6)
    }
    pictures |= {f"photo_{n}.png": landscape(100 + n) for n in range(30)}
    pictures |= {f"{'abcdefghijklmno'[n]}.jpg": cv2.resize(landscape(100 + n), (150, 90)) // 2 for n in range(15)}
    splits = stems(converted("yolo", labelled(tmp_path, pictures)))
    for clip in range(12):
        assert len({f"clip{clip}_{n:03d}" in splits["val"] for n in range(6)}) == 1
    assert [f"photo_{n}" in splits["val"] for n in range(15)] == [name in splits["val"] for name in "abcdefghijklmno"]
    assert 0 < sum(name.startswith("photo") for name in splits["val"]) < 15  # numbered photos are no video


def test_new_images_follow_their_like_and_move_no_other(tmp_path):
    source = labelled(tmp_path / "a", {f"p{n}.png": landscape(n) for n in range(20)})
    before = stems(convert("yolo", source, tmp_path / "out"))
    copies = {f"a{n}.jpg": landscape(n) for n in range(20)}
    expected = {split: names | {f"a{name[1:]}" for name in names} for split, names in before.items()}
    assert stems(converted("coco", tmp_path / "out", also=[("yolo", labelled(tmp_path / "b", copies))])) == expected
    assert stems(convert("yolo", labelled(source, copies), tmp_path / "out")) == expected


def test_the_last_fifth_of_a_single_recording_is_held_out(tmp_path):
    pictures = {f"{n}.png": landscape(0, 300)[:, 3 * n : 3 * n + 200] for n in range(15)}
    assert stems(converted("yolo", labelled(tmp_path, pictures)))["val"] == {"12", "13", "14"}


def test_a_deep_copy_is_alike_and_a_blank_or_damaged_image_is_like_none(tmp_path):
    pictures = [
        landscape(0),
        7000 + 4 * landscape(0).astype(np.uint16),
        landscape(1),
        *np.full((2, 50, 50), 9, np.uint8),
    ]
    paths = [tmp_path / f"{index}.png" for index in range(6)]
    for path, picture in zip(paths, pictures, strict=False):
        cv2.imwrite(str(path), picture)
    paths[5].write_bytes(paths[0].read_bytes()[:200])
    assert {tuple(sorted(pair)) for pair in near_duplicates(signatures(paths)).tolist()} == {(0, 1)}


@given(st.integers(0, 2**32 - 1), st.sampled_from([3, 40, 700]))
def test_the_search_finds_what_comparing_all_pairs_does(seed, count):
    random = np.random.default_rng(seed)
    originals = random.standard_normal((count, 256))
    vectors = np.concatenate([originals, (originals + 0.3 * random.standard_normal((count, 256)))[: count // 2]])
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    expected = np.argwhere(np.triu(vectors @ vectors.T, 1) >= 0.75)
    assert np.array_equal(np.unique(np.sort(near_duplicates(vectors)), axis=0), expected)
