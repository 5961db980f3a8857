"""`--metric points`, on a worked case."""

import json

import pytest

from commands import command
from label_files import write


def test_pd_and_false_alarms(tmp_path, capsys):
    objects = [(1, [10, 10, 2, 2], 0), (1, [30, 10, 2, 2], 0), (1, [50, 0, 40, 40], 0), (2, [9, 9, 2, 2], 0)]
    objects.append((2, [50, 0, 40, 40], 1))
    labels = dict(
        images=[dict(id=n, file_name=f"{n}.png", width=100, height=50) for n in (1, 2, 3, 4)],
        categories=[dict(id=1, name="spot")],
        annotations=[dict(image_id=n, category_id=1, bbox=box, iscrowd=crowd) for n, box, crowd in objects],
    )
    centres = [
        (1, 14, 11, 0.9),  # a hit, 3 px from the centre
        (1, 11, 11, 0.8),  # a second on that object
        (1, 34.1, 11, 0.9),  # too far
        (1, 52, 38, 0.9),  # a hit, inside the large one
        (2, 10, 10, 0.2),  # under the threshold
        (2, 60, 20, 0.9),  # in the ignored region
        (3, 10, 10, 0.9),  # in an empty image
    ]
    found = [dict(image_id=n, category_id=1, bbox=[x - 1, y - 1, 2, 2], score=score) for n, x, y, score in centres]
    write(tmp_path, {"labels.json": labels, "found.json": json.dumps(found)})
    words = "evaluate", tmp_path / "labels.json", tmp_path / "found.json", "--metric", "points", "--out", tmp_path
    for threshold, expected in (0.25, (0.5, 0.75)), (0.1, (0.75, 0.75)), (0.85, (0.5, 0.5)):
        assert command(*words, "--score-thr", threshold) == 0
        metrics = json.loads((tmp_path / "metrics.json").read_text())
        assert (metrics["pd"], metrics["false_alarms_per_image"]) == pytest.approx(expected)
    assert "Pd 0.500  false alarms an image 0.750" in capsys.readouterr().out
