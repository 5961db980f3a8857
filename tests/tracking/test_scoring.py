"""`convert mot`, and the scores of tracks against TrackEval's."""

import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_iou
from trackeval.metrics import HOTA, Identity

from commands import command, error_of
from label_files import converted, write
from super_mamba.apis.evaluate import evaluate
from super_mamba.evaluation.tracks import score_tracks
from super_mamba.structures import Instances
from video_files import write_video

FRAMES = 12


def random_sequence(random):
    """Rows of a frame, an id and a box, for crowded objects and for tracks that miss, swap and break."""
    low = random.uniform(0, 40, (5, 2)) + random.normal(0, 2, (FRAMES, 5, 2)).cumsum(0)
    truth = np.column_stack([np.indices((FRAMES, 5)).reshape(2, -1).T, low.reshape(-1, 2), low.reshape(-1, 2) + 20])
    tracks = truth + np.hstack([np.zeros((len(truth), 2)), random.normal(0, 2, (len(truth), 4))])
    is_late = tracks[:, 0] >= random.integers(FRAMES)
    tracks[is_late, 1] = random.permutation(7)[tracks[is_late, 1].astype(int)]
    return [rows[random.random(len(rows)) < 0.8] for rows in (truth, tracks)]


def for_trackeval(truth, tracks):
    data = dict(num_timesteps=FRAMES)
    for name, rows in dict(gt=truth, tracker=tracks).items():
        ids = np.unique(rows[:, 1], return_inverse=True)[1]
        data |= {f"num_{name}_ids": ids.max() + 1, f"num_{name}_dets": len(rows)}
        data[f"{name}_ids"] = [ids[rows[:, 0] == frame] for frame in range(FRAMES)]
    boxes = ([torch.from_numpy(rows[rows[:, 0] == frame, 2:]) for rows in (truth, tracks)] for frame in range(FRAMES))
    return data | dict(similarity_scores=[box_iou(*pair).numpy() for pair in boxes])


@given(st.integers(0, 9999))
def test_hota_and_idf1_are_trackevals(seed):
    random = np.random.default_rng(seed)
    sequences = [random_sequence(random) for _ in range(2)]
    expected = {}
    for metric in HOTA(), Identity(dict(PRINT_CONFIG=False)):
        expected |= metric.combine_sequences(
            {n: metric.eval_sequence(for_trackeval(*x)) for n, x in enumerate(sequences)}
        )
    tables = []
    for side in zip(*sequences, strict=True):
        rows = np.vstack([side[0], side[1] + (FRAMES, 0, 0, 0, 0, 0)])
        ones = np.ones(len(rows))
        columns = dict(images=rows[:, 0], track_ids=rows[:, 1], scores=ones, ignored=0 * ones, mask_areas=ones)
        tables.append(Instances.of(rows[:, 2:], ones, **columns))
    metrics = score_tracks(*tables, np.arange(2).repeat(FRAMES))
    for name in "HOTA", "DetA", "AssA", "IDF1":
        assert metrics[name.lower()] == pytest.approx(np.mean(expected[name]))


ROWS = "".join(f"{frame},7,{10 * frame},5,20,10,1,1,1\n{frame},9,60,30,20,10,0,8,1\n" for frame in (1, 2, 3, 4))
IN_MOT_LAYOUT = {f"seq/img1/{n}.jpg": None for n in (8, 9, 10, 11)} | {"seq/gt/gt.txt": ROWS}


def entries(ids, name=lambda n: dict(file_name=f"{n + 8}.jpg"), **more):
    rows = [(n, [10 * n + 10, 5, 20, 10], number) for n, number in enumerate(ids)] + [(0, [60, 30, 20, 10], 99)]
    return json.dumps([name(n) | dict(category_name="Cow", bbox=x, score=1, track_id=i, **more) for n, x, i in rows])


@pytest.mark.parametrize(
    ("ids", "idf1", "hota", "count"),
    [([3, 3, 3, 3], 1, 1, 1), ([3, 3, 4, 4], 0.5, 0.5**0.5, 2), ([-1, 3, 3, 3], 6 / 7, 0.75, 1), ([-1] * 4, 0, 0, 0)],
)
def test_worked_cases_from_mot_files(tmp_path, ids, idf1, hota, count):
    write(tmp_path / "src", IN_MOT_LAYOUT)
    assert command("convert", "mot", tmp_path / "src", tmp_path) == 0
    (tmp_path / "found.json").write_text(entries(ids))
    assert (
        command("evaluate", tmp_path / "val.json", tmp_path / "found.json", "--metric", "tracks", "--out", tmp_path)
        == 0
    )
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert [metrics[key] for key in ("idf1", "hota", "count", "count_error")] == pytest.approx(
        [idf1, hota, count, count - 1]
    )


def test_a_videos_predictions_are_matched_by_their_frames(tmp_path):
    write(tmp_path / "src", {"labels/clip.txt": ROWS})
    write_video(tmp_path / "src/clip.mkv", [np.zeros((50, 100), np.uint8)] * 4)
    assert command("convert", "mot", tmp_path / "src", tmp_path, "--names", "cow", "--every", 2) == 0
    (tmp_path / "found.json").write_text(entries([3, 8, 3, 8], lambda n: dict(file_name="clip.mkv", frame=n)))
    metrics = evaluate(tmp_path / "val.json", tmp_path / "found.json", "tracks")
    assert (metrics["hota"], metrics["count"]) == (1, 1)


@pytest.mark.parametrize(
    "row", ["1, 7, 10.5, 5, 20, 10,", "1;7;10,5;5;20;10", '"1","7","10.5","5","20","10"', "1 7 10.5 5 20 10"]
)
def test_a_row_as_spreadsheets_save_it(tmp_path, row):
    (box,) = converted("mot", write(tmp_path, IN_MOT_LAYOUT | {"seq/gt/gt.txt": row})).boxes()
    assert (box.corners, box.track_id) == ((10.5, 5, 30.5, 15), 7)


def test_sequences_are_held_out_whole_and_bad_rows_are_named(tmp_path):
    files = {name.replace("seq", seq): text for name, text in IN_MOT_LAYOUT.items() for seq in "abc"}
    files |= {"a/gt/labels.txt": "cow\n", "a/gt/gt.txt": f"{ROWS}5,7,1,1,9,9\n1,7,1,1,9,9\n1,-1,1,1,9,9\n1,2\n"}
    conversion = converted("mot", write(tmp_path, files))
    train, val = ({scene.sequence for scene in conversion.splits[name]} for name in ("train", "val"))
    assert (len(train), len(val), len(train | val)) == (2, 1, 3)
    assert sorted(int(line.split("line ")[1].split(":")[0]) for line in conversion.dropped) == [9, 10, 11, 12]
    assert "cow" in conversion.classes


@pytest.mark.parametrize(
    ("text", "words", "cause"),
    [
        (entries([None] * 4).replace("99", "null"), [], "has no track_id"),
        (entries([99] * 4), [], "two boxes of one frame"),
        (entries([1] * 4), ["--max-dets", 5], "takes no"),
    ],
    ids=range(3),
)
def test_what_cannot_be_scored_is_refused(tmp_path, capsys, text, words, cause):
    write(tmp_path, {f"src/{name}": content for name, content in IN_MOT_LAYOUT.items()} | {"found.json": text})
    assert command("convert", "mot", tmp_path / "src", tmp_path) == 0
    status = command("evaluate", tmp_path / "val.json", tmp_path / "found.json", "--metric", "tracks", *words)
    assert cause in error_of(status, capsys)
