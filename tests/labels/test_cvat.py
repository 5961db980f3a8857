"""CVAT's own XML."""

import numpy as np
import pytest
from PIL import Image

from label_files import boxes_of, converted, write
from super_mamba.apis.convert import convert
from super_mamba.errors import InputError
from video_files import write_video

LABELS = "<labels><label><name>car</name></label><label><name>day</name><type>tag</type></label></labels>"


def export(meta, body):
    return f'<?xml version="1.0"?>\n<annotations><version>1.1</version><meta>{meta}</meta>{body}</annotations>'


def track(number, *frames, outside, task=""):
    boxes = (
        f'<box frame="{x}" outside="{int(x == outside)}" xtl="{x}" ytl="1" xbr="30" ybr="9"/>'
        for x in (*frames, outside)
    )
    return f'<track id="{number}" label="car" {task}>{"".join(boxes)}</track>'


def clip(path):
    path.parent.mkdir(exist_ok=True)
    return write_video(path, [np.full((50, 100), 10 * number, np.uint8) for number in range(12)])


def test_each_shape_becomes_a_box_or_is_named(tmp_path):
    body = """<image id="0" name="sub/a.png" width="100" height="50">
        <box label="car" xtl="10" ytl="20" xbr="30" ybr="24" rotation="90"><attribute name="x">1</attribute></box>
        <polygon label="car" points="1,2;9,2;5,8"/> <ellipse label="car" cx="50" cy="20" rx="5" ry="3"/>
        <mask label="car" rle="0, 6" left="60" top="5" width="3" height="2"/> <points label="car" points="80,30;90,40"/>
        <polyline label="car" points="1,1;5,5"/>
        <box label="car" xtl="a" ytl="1" xbr="5" ybr="5"/>
        </image><image id="1" name="b.png" width="100" height="50"/>"""
    files = {
        "annotations.xml": export(f"<job><size>2</size>{LABELS}</job>", body),
        "images/sub/a.png": None,
        "images/b.png": None,
    }
    conversion = converted("cvat", write(tmp_path, files), point_size=4)
    expected = [(18, 12, 22, 32), (1, 2, 9, 8), (45, 17, 55, 23), (60, 5, 63, 7), (78, 28, 82, 32), (88, 38, 92, 42)]
    assert [corners for _, corners in boxes_of(conversion.scenes())] == expected
    assert (conversion.classes, len(conversion.scenes())) == (["car"], 2)
    assert [reason.partition(", ")[2] for reason in conversion.dropped] == [
        "line 6: a <polyline> outlines no object",
        "line 7: 'a' is not a number",
    ]


@pytest.mark.parametrize("has_frames", [False, True])
def test_a_videos_tracks_land_on_their_frames(tmp_path, has_frames):
    steps = "<start_frame>2</start_frame><frame_filter>step=2</frame_filter>"
    task = f"<task><size>5</size>{steps}<source>a.mkv</source></task>"
    source = write(tmp_path / "in", {"annotations.xml": export(task, track(7, 4, 6, outside=8))})
    if has_frames:
        write(source, {f"images/frame_{number:06d}.PNG": None for number in range(2, 12, 2)})
    scenes = convert("cvat", source, tmp_path / "out", images=[clip(tmp_path / "clips/a.mkv").parent]).scenes()
    assert {x.frame: [(box.corners[0], box.track_id) for box in x.boxes] for x in scenes} == {
        2: [],
        4: [(4, 7)],
        6: [(6, 7)],
        8: [],
        10: [],
    }
    assert [np.max(Image.open(x.path)) for x in scenes] == [0 if has_frames else 10 * x.frame for x in scenes]


def test_a_projects_tasks_number_their_frames_in_a_row(tmp_path):
    tasks = [(1, "Train"), (2, "Train"), (3, "Validation")]
    meta = "".join(
        f"<task><id>{n}</id><size>12</size><subset>{x}</subset><source>{n}.mkv</source></task>" for n, x in tasks
    )
    body = "".join(track(n, frame, outside=frame + 1, task=f'task_id="{n}"') for n, frame in ((1, 3), (2, 17), (3, 4)))
    source = write(tmp_path / "in", {"annotations.xml": export(f"<project><tasks>{meta}</tasks></project>", body)})
    for number, _ in tasks:
        clip(source / f"{number}.mkv")
    splits = convert("cvat", source, tmp_path / "out").splits
    found = {name: [(x.sequence, x.frame) for x in scenes if x.boxes] for name, scenes in splits.items()}
    assert found == dict(train=[("1.mkv", 3), ("2.mkv", 5)], val=[("3.mkv", 4)])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("<annotation/>", "not CVAT's XML"),
        (export("", '<image name="b.png"/>'), r"lists b\.png, which is not in"),
        (export("", '<image name="a.png" width="9" height="9"/>'), "labels a 9x9 image"),
        (export("<task><size>2</size><source>v.mp4</source></task>", ""), r"nor their video v\.mp4"),
        (export("<task><size>999999999</size></task>", ""), "the limit is"),
    ],
)
def test_a_bad_export_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        converted("cvat", write(tmp_path, {"annotations.xml": text, "a.png": None}))
