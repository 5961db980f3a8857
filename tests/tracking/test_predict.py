"""`predict --track`, `--every` and `--hits-only`, on a camera that drifts over a drawn scene."""

import csv
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from commands import command
from super_mamba.apis.sinks import tracks as tracks_sink
from super_mamba.datasets.synthetic import draw_scene
from super_mamba.media.flight_log import FlightLog
from super_mamba.media.sequences import find_sequences
from super_mamba.media.videos import Video
from video_files import write_video

SCENE, OBJECTS = draw_scene(np.random.default_rng(3))
FRAMES = [np.pad(SCENE, [(0, 0), (48, 48)], "median")[:, 8 * step :][:, :384] for step in range(13)]
CUE = "{0}\n00:00:00,{1:03d} --> 00:00:00,{2:03d}\n[latitude: 47.{0:02d}] [longitude: -8.5] [rel_alt: 60]\n\n"


def predict(model, source, out, *words):
    assert command("predict", model, source, "--out", out, "--score-thr", 0.4, *words) == 0
    return json.loads((out / "predictions.json").read_text())


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_a_flight_gives_a_count_a_table_a_sheet_and_a_mot_file(trained, tmp_path, capsys):
    flight = tmp_path / "flight"
    flight.mkdir()
    write_video(flight / "=a.mkv", FRAMES)
    (flight / "=a.SRT").write_text("".join(CUE.format(n, 40 * n, 40 * n + 40) for n in range(13)))
    checkpoint = torch.load(trained / "best.pth") | dict(classes=["@person", "car"])
    torch.save(checkpoint, tmp_path / "model.pth")
    out = tmp_path / "out"
    plain = predict(tmp_path / "model.pth", flight, out, "--no-draw")
    entries = predict(tmp_path / "model.pth", flight, out, "--track")
    assert [{key: x[key] for key in plain[0]} for x in entries] == plain

    rows = rows_of(out / "tracks.csv")
    counts = Counter(box.name for box in OBJECTS)
    assert Counter(row["category_name"] for row in rows) == {"'@person": counts["person"], "car": counts["car"]}
    assert f"  car: {counts['car']}\n" in capsys.readouterr().out
    for number, row in enumerate(rows, 1):
        own = [entry for entry in entries if entry["track_id"] == number]
        best = max(own, key=lambda entry: entry["score"])
        expected = number, own[0]["frame"], own[-1]["time"], len(own), best["score"], 47 + best["frame"] / 100, 60
        keys = "track_id", "first_frame", "last_time", "detections", "best_score", "drone_latitude", "drone_height"
        assert [float(row[key]) for key in keys] == pytest.approx(expected)
        assert np.ptp([x["bbox"][1] for x in own]) < 6 and row["file_name"] == "'=a.mkv"
    assert min(int(row["first_frame"]) for row in rows) == 0

    tracked = [[x["frame"] + 1, x["track_id"], *x["bbox"], x["score"]] for x in entries if x["track_id"] > 0]
    np.testing.assert_allclose(np.loadtxt(out / "labels/mot/=a.txt", delimiter=",")[:, :7], tracked, atol=0.011)
    assert {path.name for path in out.glob("[!.]*.*")} == {
        "=a.mkv.mp4",
        "=a.tracks.jpg",
        "predictions.json",
        "tracks.csv",
    }
    assert len(list(Video(out / "=a.mkv.mp4"))) == 13


def test_numbered_frames_are_tracked_as_their_video_is_also_in_tiles(trained, tmp_path):
    (tmp_path / "walk").mkdir()
    for number, frame in enumerate(FRAMES):
        Image.fromarray(frame).save(tmp_path / f"walk/f{number}.png")
    words = "--track", "--every", 2, "--slice", 192, "--no-draw"
    video = predict(trained / "best.pth", write_video(tmp_path / "a.mkv", FRAMES), tmp_path / "video", *words)
    frames = predict(trained / "best.pth", tmp_path / "walk", tmp_path / "frames", *words)
    assert {entry["frame"] for entry in video} == set(range(0, 13, 2))
    assert [(f"f{x['frame']}.png", x["track_id"]) for x in video] == [(x["file_name"], x["track_id"]) for x in frames]
    assert len(rows_of(tmp_path / "frames/tracks.csv")) == len(OBJECTS)
    assert (tmp_path / "frames/labels/mot/walk.txt").read_text() == (tmp_path / "video/labels/mot/a.txt").read_text()


def test_only_hits_are_drawn(trained, tmp_path):
    blank = np.full_like(FRAMES[0], 80)
    (tmp_path / "in").mkdir()
    write_video(tmp_path / "in/a.mkv", [blank, FRAMES[0], blank, FRAMES[1]])
    for name, frame in dict(empty=blank, full=FRAMES[0]).items():
        Image.fromarray(frame).save(tmp_path / f"in/{name}.png")
    assert (
        command(
            "predict", trained / "best.pth", tmp_path / "in", "--out", tmp_path / "out", "--hits-only", "--score-thr", 0
        )
        == 0
    )
    predict(trained / "best.pth", tmp_path / "in", tmp_path / "out", "--hits-only")  # in place of those
    drawn = {
        x.relative_to(tmp_path / "out").as_posix() for x in tmp_path.glob("out/**/*") if x.suffix in (".jpg", ".mp4")
    }
    assert drawn == {"a.mkv.hits/000001.jpg", "a.mkv.hits/000003.jpg", "full.png.jpg"}


def test_open_tracks_are_on_the_disk_while_the_run_goes_on(trained, tmp_path, monkeypatch):
    add = tracks_sink.TracksSink.add
    seen = []

    def add_and_look(self, result):
        add(self, result)
        seen.append(rows_of(tmp_path / "tracks.partial.csv"))

    monkeypatch.setattr(tracks_sink, "SECONDS_BETWEEN_WRITES", -1)
    monkeypatch.setattr(tracks_sink.TracksSink, "add", add_and_look)
    predict(trained / "best.pth", write_video(tmp_path / "a.mkv", FRAMES), tmp_path, "--track", "--no-draw")
    assert {row["last_frame"] for row in seen[0]} == {"0"}
    assert sorted(seen[-1], key=lambda row: int(row["track_id"])) == rows_of(tmp_path / "tracks.csv")


@pytest.mark.parametrize(
    "groups",
    [
        ["a_9.png a_10.png", "b_1.png b_2.png", "v1.mp4", "v2.mp4"],
        ["clip1_01.jpg clip1_02.jpg", "clip2_01.jpg clip2_02.jpg"],
        ["DJI_1200_01_T.JPG DJI_1202_02_T.JPG", "DJI_1200_01_V.JPG DJI_1202_02_V.JPG", "barn.jpg"],
        ["a/1.jpg a/2.jpg", "b/1.jpg"],
    ],
)
def test_sequences_go_by_names_and_numbers(groups):
    expected = [list(map(Path, group.split())) for group in groups]
    assert sorted(find_sequences(sorted(file for group in expected for file in group))) == sorted(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[latitude : 1.5] [longtitude : -2.5] [altitude: 9]", (1.5, -2.5, None, None)),
        ("HOME(9.0,9.0) 2017.08.05\r\nGPS(149.02,-20.25,16) BAROMETER:1.9", (-20.25, 149.02, None, None)),
        ("F/5.6, GPS (8.61, 49.88, 19), D 1.2m", (49.88, 8.61, None, None)),
        ("GPS(36.61,-6.11,0.0M) BAROMETER:0.3M", (36.61, -6.11, None, None)),
    ],
)
def test_djis_forms_of_position(tmp_path, text, expected):
    no_fix = "2\r\n00:00:02,000 --> 00:00:09,000\r\n[latitude: 0.000000] [longitude: 0.000000]"
    (tmp_path / "a.srt").write_bytes(f"\ufeff1\r\n00:00:01,000 --> 00:00:02,000\r\n{text}\r\n\r\n{no_fix}".encode())
    log = FlightLog(tmp_path / "a.srt")
    assert [log.at(0), log.at(1.5), log.at(8)] == [expected, expected, None]
