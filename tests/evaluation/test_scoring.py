import json
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from super_mamba.apis.evaluate import evaluate
from super_mamba.errors import InputError

NAMES = {3: "a", 7: "../$b$", 8: "unseen"}


def labels_of(boxes, info=None, images=1):
    annotations = [dict(id=n, image_id=0, category_id=3, iscrowd=0) | box for n, box in enumerate(boxes, 1)]
    return dict(
        info=info or {},
        images=[dict(id=n, file_name=f"{n}/x.png" if n else "P0.png") for n in range(images)],
        categories=[dict(id=number, name=name) for number, name in NAMES.items()],
        annotations=annotations,
    )


def scored(labels, results, *options, **settings):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "labels.json").write_text(json.dumps(labels))
        Path(folder, "results.json").write_text(
            json.dumps([dict(image_id=0, category_id=3, score=0.9) | x for x in results])
        )
        return evaluate(Path(folder, "labels.json"), Path(folder, "results.json"), *options, **settings)


def row(n):
    return dict(bbox=[20 * (n % 50), 20 * (n // 50), 8, 8])


@given(st.integers(0, 9999), st.sampled_from([3, 60, 400]))
def test_equals_pycocotools_at_its_cap(seed, count):
    random, boxes, results = np.random.default_rng(seed), [], []
    for image in range(4):
        bboxes = np.column_stack(
            [random.integers(0, 150, (15, 2)), random.integers(2, 12, (15, 2)) * random.choice([1, 4, 12], (15, 1))]
        )
        bboxes = bboxes + np.array([0.1, 0.7, 0, 0])  # so that corners round
        labels = random.choice([3, 7], 15).tolist()
        for bbox, label in zip(bboxes.tolist(), labels, strict=True):
            boxes.append(
                dict(
                    image_id=image,
                    category_id=label,
                    bbox=bbox,
                    area=bbox[2] * bbox[3],
                    iscrowd=int(random.random() < 0.1),
                )
            )
        for pick in random.integers(15, size=count):  # whole pixels and two-digit scores make many ties
            bbox = (bboxes[pick] + random.integers(-1, 3, 4)).tolist()
            results.append(dict(image_id=image, category_id=labels[pick], bbox=bbox, score=round(random.random(), 2)))
    coco = COCO()
    coco.dataset = labels_of(boxes, images=4)
    metrics = scored(coco.dataset, results, max_detections=100)
    coco.createIndex()
    reference = COCOeval(coco, coco.loadRes(results), "bbox")
    reference.evaluate(), reference.accumulate(), reference.summarize()
    ours = [metrics[name] for name in ("mAP", "mAP50", "mAP75", "mAP_small", "mAP_medium", "mAP_large")]
    assert [-1 if value is None else value for value in ours] == pytest.approx(reference.stats[:6])


def test_no_hidden_cap_and_empty_buckets():
    boxes = [row(n) for n in range(2000)]
    metrics = scored(labels_of(boxes), boxes)
    assert (metrics["mAP"], metrics["mAP_8-16px"], metrics["f1"]) == (1, 1, 1)
    assert metrics["mAP_0-8px"] is metrics["mAP_large"] is metrics["AP/unseen"] is None
    assert scored(labels_of(boxes), boxes, "dota")["mAP50"] == 1


def test_precision_and_recall_worked_case():
    """Four objects. The detections are: hit, hit, false, hit, ignored, false, false."""
    labels = labels_of([*map(row, range(4)), dict(bbox=[0, 100, 50, 50], iscrowd=1)])
    found = [row(0), row(1), row(0), row(2), dict(bbox=[5, 105, 8, 8]), row(20), row(21)]
    metrics = scored(labels, [box | dict(score=(9 - n) / 10) for n, box in enumerate(found)], score_thr=0.7)
    assert [metrics[name] for name in ("precision", "recall", "f1")] == pytest.approx([2 / 3, 1 / 2, 4 / 7])
    assert [metrics[f"best_{name}"] for name in ("precision", "recall", "f1", "score_thr")] == [0.75, 0.75, 0.75, 0.6]


@pytest.mark.parametrize(("version", "expected"), [("1.0", (6 + 5 * 2 / 3) / 11), ("1.5", (7 + 4 * 3 / 4) / 11)])
def test_dota_worked_case(version, expected):
    """The detections are: the difficult object, a hit, the same again, a hit."""
    labels = labels_of([row(0) | dict(difficult=1), row(1), row(2)], dict(dota_version=version))
    found = [row(n) | dict(score=1 - rank / 10) for rank, n in enumerate([0, 1, 1, 2])]
    assert scored(labels, found, "dota")["mAP50"] == pytest.approx(expected)


@pytest.mark.parametrize(("width", "expected"), [(4, 0), (4.2, 1)])
def test_dota_counts_last_pixels_and_needs_more_than_half(width, expected):
    assert scored(labels_of([dict(bbox=[0, 0, 9, 9])]), [dict(bbox=[0, 0, width, 9])], "dota")["mAP50"] == expected


def test_dota_does_not_fall_back_on_the_second_best_object():
    labels = labels_of([dict(bbox=[0, 0, 20, 20]), dict(bbox=[3, 0, 20, 20])])
    found = [dict(bbox=[0, 0, 20, 20]), dict(bbox=[1, 0, 20, 20], score=0.5)]
    assert (scored(labels, found, "dota")["recall"], scored(labels, found)["recall"]) == (0.5, 1)


def test_dota_submission_stays_in_its_folder(tmp_path):
    scored(labels_of([row(0)]), [row(1)], "dota", tmp_path)
    assert (tmp_path / "Task2_a.txt").read_text() == "P0 0.90000 20.00 0.00 28.00 8.00\n"
    assert len(list(tmp_path.glob("Task2_*.txt"))) == 3


@pytest.mark.parametrize(
    ("boxes", "results", "reason"),
    [
        ([], [row(0)], "no labels"),
        ([row(0)], [], "no predictions"),
        ([row(0)], [row(0) | dict(category_id=7)], "wrong classes: 'a' is predicted as '../$b$'"),
        ([row(0)], [row(0) | dict(category_name="dog")], "classes that labels.json does not have, such as 'dog'"),
        ([row(0)], [row(0) | dict(image_id=5)], "images that labels.json does not have"),
        ([row(0)], [row(9)], "miss the objects"),
    ],
)
def test_a_zero_says_why(boxes, results, reason):
    metrics = scored(labels_of(boxes), results)
    assert metrics["mAP50"] == 0
    assert reason in " ".join(metrics["notes"])


def test_images_are_found_by_name():
    labels = labels_of([row(0) | dict(image_id=2), row(1)], images=3)
    assert scored(labels, [row(0) | dict(file_name="C:\\data\\2\\x.png"), row(1) | dict(image_id="P0")])["mAP"] == 1
    with pytest.raises(InputError, match="could be any of 2 images"):
        scored(labels, [row(0) | dict(file_name="x.png")])


def numbered_labels(stems):
    """Image n has the id n + 1, and one box that is nowhere else."""
    labels = labels_of([row(n) | dict(image_id=n + 1) for n in range(len(stems))])
    return labels | dict(images=[dict(id=n + 1, file_name=f"{stem}.jpg") for n, stem in enumerate(stems)])


@pytest.mark.parametrize("ids", [[1, 2, 3], [2, 3, 4], ["002", "003", "004"], [1.0, 2.0, 3.0]])
def test_ids_are_all_read_as_ids_or_all_as_stems(ids):
    found = [row(n) | dict(image_id=key) for n, key in enumerate(ids)]
    assert scored(numbered_labels(["002", "003", "004"]), found)["mAP"] == 1


def test_ids_that_fit_both_readings_in_part_are_refused():
    with pytest.raises(InputError, match=r"image_id 1 fits only an id in labels\.json, and 4 only a file's stem"):
        scored(numbered_labels([2, 3, 4]), [row(0) | dict(image_id=key) for key in (1, 4)])


def test_an_id_chooses_among_namesakes():
    labels = labels_of([row(0) | dict(image_id=2)], images=3)
    assert scored(labels, [row(0) | dict(file_name="x.png", image_id=2)])["mAP"] == 1


def test_a_namesake_in_another_folder_is_left_out_and_classes_match_in_any_case():
    found = [row(0) | dict(file_name="1/x.png", category_name="A"), row(5) | dict(file_name="7/x.png", score=1)]
    metrics = scored(labels_of([row(0) | dict(image_id=1)], images=2), found)
    assert metrics["mAP"] == 1
    assert "'7/x.png'" in metrics["notes"][0]
