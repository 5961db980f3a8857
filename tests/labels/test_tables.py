"""`convert csv`."""

import numpy as np
import pytest
from PIL import Image

from label_files import boxes_of, converted, write
from super_mamba.apis.convert import convert
from super_mamba.errors import InputError
from video_files import write_video


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("image,class,xmin,ymin,xmax,ymax\na.jpg,cow,10,20,22.5,32.5", {}),
        ("filename,width,height,class,xmin,ymin,xmax,ymax\nimages/a.jpg,100,50,cow,22.5,20,10,32.5", {}),
        ("\ufeff\r\nLabel;File Name;X;Y;W;H\r\n;;;;;\r\ncow;A.JPG;10;20;12,5;12,5\r\n\r\n", {}),
        ("path\tspecies\tx_center\ty_center\twidth\theight\ra\tcow\t16.25\t26.25\t12.5\t12.5", {}),
        ('image, x, y, label\n"a.jpg", 16.25, 26.25, cow', dict(point_size=12.5)),
        ("sep=;\nCows, 2026\n\nimage;class;x;y;w;h\na.jpg;cow;10;20;12.5;12.5", {}),
        ("a.jpg,10,20,22.5,32.5,cow", dict(columns="image,x1,y1,x2,y2,class")),
        ("bild,a,b,c,d,art\na.jpg,10,20,22.5,32.5,cow", dict(columns="image,x1,y1,x2,y2,class")),
    ],
)
def test_any_form_gives_the_same_box(tmp_path, text, options):
    write(tmp_path, {"images/a.jpg": None, "annotations/cows.csv": text})
    write(tmp_path, {} if "columns" in options else {"notes.csv": "day,wind\n1,2"})
    for source in tmp_path, tmp_path / "annotations/cows.csv":
        assert boxes_of(converted("csv", source, **options).scenes()) == [("cow", (10, 20, 22.5, 32.5))]


def test_empty_images_splits_and_bad_rows(tmp_path):
    rows = "image,x,y,split\na.jpg,20,20,train\na.jpg,far,20,train\nb.jpg,,,train\nc.jpg,30,30,valid"
    conversion = converted("csv", write(tmp_path, {"all.csv": rows} | {f"{x}.jpg": None for x in "abcd"}))
    counts = {name: [(x.path.stem, len(x.boxes)) for x in scenes] for name, scenes in conversion.splits.items()}
    assert counts == dict(train=[("a", 1), ("b", 0)], val=[("c", 1)])
    assert conversion.dropped == [f"{tmp_path / 'all.csv'}, line 3: 'far' is not a number"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.jpg,1,2,3,4", "needs columns"),
        ("image,x,y\nb.jpg,1,2", "line 2: 'b.jpg' is no image"),
        ("", "needs columns"),
        ("image;x;y\na.jpg;1.200;3,5", "line 2: 1.200 may have a mark for thousands"),
    ],
)
def test_a_wrong_table_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"x.csv.*{cause}"):
        converted("csv", write(tmp_path, {"a.jpg": None, "x.csv": text}))


def brightness_by_split(tmp_path, videos, frames, **options):
    """Frame n of video v is as bright as 20 v + n."""
    (source := tmp_path / "source").mkdir()
    for video in range(videos):
        write_video(source / f"v{video}.mkv", [np.full((32, 48), 20 * video + n, np.uint8) for n in range(6)])
    rows = [f"v{video},{frame},5,5,9,9" for video in range(videos) for frame in frames]
    write(source, {"labels.csv": "\n".join(["video,frame,x,y,w,h", *rows])})
    conversion = convert("csv", source, tmp_path / "out", **options)
    return {name: [Image.open(x.path).getpixel((0, 0)) for x in own] for name, own in conversion.splits.items()}


@pytest.mark.parametrize(
    ("frames", "options", "expected"),
    [
        (range(5), {}, dict(train=[0, 1, 2, 3], val=[4])),
        (range(2, 7), {}, dict(train=[1, 2, 3, 4], val=[5])),
        (range(2, 7), dict(first_frame=0), dict(train=[2, 3, 4], val=[5])),
        (range(1, 6), dict(every=2), dict(train=[0, 2], val=[4])),
    ],
)
def test_a_videos_frames_are_saved(tmp_path, frames, options, expected):
    assert brightness_by_split(tmp_path, 1, frames, **options) == expected


def test_no_video_is_on_both_sides(tmp_path):
    videos = {name: {x // 20 for x in own} for name, own in brightness_by_split(tmp_path, 6, range(6)).items()}
    assert videos["val"] and videos["val"] ^ videos["train"] == set(range(6))
