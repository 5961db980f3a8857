"""Scoring beside pycocotools, from files to figures, and converting a DOTA-sized label set. Needs the extra [bench]."""

import contextlib
import io
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from super_mamba.apis.evaluate import evaluate
from super_mamba.labels.formats.dota import CLASSES
from workloads import print_header, print_row

random = np.random.default_rng(0)


def timed(function, *args, **kwargs):
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        result = function(*args, **kwargs)
    return time.perf_counter() - start, result


def command_time(*words):
    return timed(
        subprocess.run, [Path(sys.executable).with_name("super-mamba"), *words], check=True, capture_output=True
    )[0]


def write_scoring_case(folder, images, boxes, classes):
    annotations = []
    results = []
    for image in range(images):
        bboxes = random.uniform([0, 0, 4, 4], [2000, 2000, 60, 60], (boxes, 4)).round(1)
        found = abs(bboxes + random.normal(0, 1.5, bboxes.shape)).round(1)
        for bbox, guess, label in zip(
            bboxes.tolist(), found.tolist(), random.integers(classes, size=boxes).tolist(), strict=True
        ):
            common = dict(image_id=image, category_id=label)
            annotations.append(dict(common, id=len(annotations) + 1, bbox=bbox, area=bbox[2] * bbox[3], iscrowd=0))
            results.append(dict(common, bbox=guess, score=random.random()))
    listed = dict(
        images=[dict(id=n, file_name=f"{n}.png") for n in range(images)],
        categories=[dict(id=n, name=f"c{n}") for n in range(classes)],
    )
    (folder / "labels.json").write_text(json.dumps(dict(listed, info={}, annotations=annotations)))
    (folder / "results.json").write_text(json.dumps(results))
    return folder / "labels.json", folder / "results.json"


def pycocotools_map(labels, results):
    coco = COCO(labels)
    scorer = COCOeval(coco, coco.loadRes(str(results)), "bbox")
    scorer.evaluate(), scorer.accumulate(), scorer.summarize()
    return scorer.stats[0]


def write_dota(folder, images=2000, objects=200):
    for split in ("train", "val"):
        for kind in ("images", "labelTxt"):
            (folder / split / kind).mkdir(parents=True)
    Image.new("L", (4000, 4000)).save(folder / "scene.png")
    for number in range(images):
        split = folder / ("train" if number % 4 else "val")
        (split / f"images/P{number}.png").hardlink_to(folder / "scene.png")
        corners = random.integers(3950, size=(objects, 1, 2)) + np.array([[0, 5], [30, 0], [35, 20], [5, 25]])
        rows = (
            f"{' '.join(map(str, row))} {CLASSES['1.0'][row[0] % 15]} 0\n" for row in corners.reshape(-1, 8).tolist()
        )
        (split / f"labelTxt/P{number}.txt").write_text("".join(rows))


def main(folder):
    evaluate(*write_scoring_case(folder, 1, 1, 1))  # compiles the matcher, once for an installation
    print_header(
        "Scoring at COCO's cap, seconds",
        "Images, boxes each, classes",
        "Ours",
        "pycocotools",
        "Ratio",
        "Our command, no cap",
    )
    for case in [(500, 1000, 15), (5000, 7, 80), (100, 30, 3)]:
        files = write_scoring_case(folder, *case)
        ours, metrics = timed(evaluate, *files, max_detections=100)
        theirs, expected = timed(pycocotools_map, *files)
        assert abs(metrics["mAP"] - expected) < 1e-5
        print_row(
            ", ".join(map(str, case)),
            f"{ours:.2f}",
            f"{theirs:.2f}",
            f"{theirs / ours:.0f}x",
            f"{command_time('evaluate', *files):.1f}",
        )
    write_dota(folder)
    seconds = command_time("convert", "dota", folder, folder / "out")
    print(f"\n`convert dota`, 400,000 objects in 2,000 scenes: {seconds:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
