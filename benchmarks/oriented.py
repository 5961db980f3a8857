"""The speed of oriented boxes: prediction beside upright prediction, and scoring beside shapely.

python benchmarks/oriented.py predict UPRIGHT.pth ORIENTED.pth data/ssdd/val.json
python benchmarks/oriented.py score
"""

import argparse
import json
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import shapely

from super_mamba import Detector
from super_mamba.apis.evaluate import evaluate
from super_mamba.evaluation.matching import HIT, match_dota
from super_mamba.labels.coco_file import read_split
from super_mamba.memory import keep_freed_memory, without_collection
from super_mamba.structures import Instances
from workloads import median_times, print_header, print_row

CLASSES = 15


def predict(args):
    keep_freed_memory()
    files = [scene.path for scene in read_split(args.labels).scenes[:50]]
    print_header("From file to boxes, ms an image", "Precision", "Lowest score", "Upright", "Oriented", "Ratio")
    for precision, threshold in ("auto", 0.25), ("auto", 0.001), ("fp32", 0.25):
        detectors = (Detector(x, score_thr=threshold, precision=precision) for x in (args.upright, args.oriented))
        upright, oriented = median_times({each: partial(each, files) for each in detectors}, 5).values()
        cells = (f"{milliseconds / len(files):.2f}" for milliseconds in (upright, oriented))
        print_row(precision, threshold, *cells, f"{oriented / upright:.2f}x")


def random_case(images, boxes):
    """Give labelled objects, and a detection near each, best first."""
    random = np.random.default_rng(0)
    count = images * boxes
    rectangles = random.uniform([0, 0, 10, 4, -2], [2000, 2000, 60, 25, 2], (count, 5))
    guesses = rectangles + random.normal(0, [1.5, 1.5, 1.5, 0.5, 0.05], (count, 5))
    labels = random.integers(CLASSES, size=count)
    places = np.arange(count) // boxes
    truth = Instances.of(rectangles, labels, images=places, ignored=np.zeros(count))
    found = Instances.of(guesses, labels, images=places, scores=random.permutation(count) / count).best_first()
    return (each.with_shapes(each.quads.round(2)) for each in (truth, found))


def write_case(folder, truth, found):
    def entries(objects):
        columns = objects.images, objects.labels, objects.coco_boxes.round(2), objects.quads.reshape(-1, 8)
        for image, label, bbox, polygon in zip(*(column.tolist() for column in columns), strict=True):
            yield dict(image_id=image, category_id=label, bbox=bbox), polygon

    labels = dict(
        images=[dict(id=n, file_name=f"P{n}.png") for n in range(truth.images.max() + 1)],
        categories=[dict(id=n, name=f"c{n}") for n in range(CLASSES)],
        annotations=[dict(entry, id=n, segmentation=[polygon]) for n, (entry, polygon) in enumerate(entries(truth))],
    )
    results = [dict(x, polygon=polygon, score=s) for (x, polygon), s in zip(entries(found), found.scores, strict=True)]
    (folder / "labels.json").write_text(json.dumps(labels))
    (folder / "results.json").write_text(json.dumps(results))
    return folder / "labels.json", folder / "results.json"


def shapely_hits(truth, found):
    """Match by DOTA's rule, with an STRtree for each image and class."""
    groups = defaultdict(lambda: ([], []))
    for side, objects in enumerate((truth, found)):
        for index, key in enumerate(zip(objects.images.tolist(), objects.labels.tolist(), strict=True)):
            groups[key][side].append(index)
    labelled, detected = shapely.polygons(truth.quads), shapely.polygons(found.quads)
    best = np.full(len(found), -1)
    for own_truth, own_found in (map(np.array, group) for group in groups.values() if all(group)):
        near_found, near_truth = shapely.STRtree(labelled[own_truth]).query(detected[own_found])
        a, b = own_found[near_found], own_truth[near_truth]
        shared = shapely.area(shapely.intersection(detected[a], labelled[b]))
        overlaps = shared / (shapely.area(detected[a]) + shapely.area(labelled[b]) - shared)
        rising = np.argsort(overlaps)[np.count_nonzero(overlaps <= 0.5) :]
        best[a[rising]] = b[rising]
    is_hit = np.zeros(len(found), bool)
    is_hit[np.unique(best, return_index=True)[1]] = True
    return is_hit & (best >= 0)


@without_collection()  # as ours is
def shapely_map(labels, results):
    def table(entries, polygons):
        return Instances.of(polygons, [x["category_id"] for x in entries], images=[x["image_id"] for x in entries])

    annotations = json.loads(labels.read_text())["annotations"]
    detections = sorted(json.loads(results.read_text()), key=lambda entry: -entry["score"])
    truth = table(annotations, [x["segmentation"][0] for x in annotations])
    found = table(detections, [x["polygon"] for x in detections])
    is_hit = shapely_hits(truth, found)
    precisions = []
    for label in range(CLASSES):
        hits = is_hit[found.labels == label].cumsum()
        recall, precision = hits / (truth.labels == label).sum(), hits / np.arange(1, len(hits) + 1)
        precisions += [precision[recall >= least].max(initial=0) for least in np.arange(0, 1.1, 0.1)]
    return np.mean(precisions)


def compare(title, ours, theirs):
    times = []
    results = []
    for job in ours, theirs:
        start = time.perf_counter()
        results.append(job())
        times.append(time.perf_counter() - start)
    np.testing.assert_allclose(*results, atol=1e-4)
    print_row(title, *(f"{seconds:.2f}" for seconds in times), f"{times[1] / times[0]:.1f}x")


def score(_):
    with tempfile.TemporaryDirectory() as name:
        evaluate(*write_case(Path(name), *random_case(1, 9)), "dota", oriented=True)  # compiles the matcher
        truth, found = random_case(500, 1000)
        files = write_case(Path(name), truth, found)
        print_header("DOTA's Task 1 on 500,000 objects and detections, seconds", "Work", "Ours", "shapely", "Ratio")
        compare(
            "Matching",
            lambda: (match_dota(truth, found, truth.ignored) == HIT).mean(),
            lambda: shapely_hits(truth, found).mean(),
        )
        compare(
            "From files to mAP", lambda: evaluate(*files, "dota", oriented=True)["mAP50"], lambda: shapely_map(*files)
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parts = parser.add_subparsers(required=True)
    parts.add_parser("score").set_defaults(run=score)
    prediction = parts.add_parser("predict")
    for argument in "upright", "oriented", "labels":
        prediction.add_argument(argument, type=Path)
    prediction.set_defaults(run=predict)
    arguments = parser.parse_args()
    arguments.run(arguments)
