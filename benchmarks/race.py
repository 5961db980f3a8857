"""Train detectors from scratch for set times, one after another, and score all with one evaluator.

    python benchmarks/race.py data/hit-uav --minutes 3 15
    python benchmarks/race.py data/hit-uav --minutes 5 --models yolov9_t "yolov9_t model.auxiliary=None"
    python benchmarks/race.py data/hit-uav --minutes 5 --ablation
    python benchmarks/race.py data/ssdd --minutes 3 --models super-mamba_n_obb ultralytics/yolo26n-obb

A model is a config with any settings after it, or `ultralytics/NAME`, which needs the extra [bench]. Each time is a run
of its own, with its whole schedule. Finished runs are kept in --out, and are not run again. With --lanes 2, two runs go
at once on half the cores each, so that a machine whose speed drifts treats both alike.
"""

import argparse
import itertools
import json
from pathlib import Path

import numpy as np
import torch
import yaml

from runs import lanes, run_from_scratch, scores
from super_mamba.apis.evaluate import evaluate
from super_mamba.labels.coco_file import read_split
from super_mamba.labels.outlines import label_quads
from super_mamba.visualization.plots import figure
from workloads import print_header, print_row

RIVALS = ["super-mamba_n", "yolov8_n", "ultralytics/yolov8n", "ultralytics/yolo26n"]
SWITCHES = {"RFAConv": "backbone.rfaconv", "SAM": "backbone.sam", "SE": "backbone.se", "FEM": "neck.fem"}
ABLATION = {
    title: " ".join(["super-mamba_s", *(f"model.{key}={title in (name, 'All')}" for name, key in SWITCHES.items())])
    for title in ("None", *SWITCHES, "All")
}


def in_yolo_form(data, folder, oriented):
    """Links to the images, and a text file for each. The format cannot hold ignored regions."""
    splits = {name: read_split(data / f"{name}.json") for name in ("train", "val")}
    classes = list(splits["train"].category_ids)
    for name, split in splits.items():
        for kind in ("images", "labels"):
            (folder / kind / name).mkdir(parents=True)
        for index, scene in enumerate(split.scenes):
            (folder / "images" / name / f"{index}{scene.path.suffix}").symlink_to(scene.path.resolve())
            boxes = [box for box in scene.boxes if not box.ignored and scene.inside(box)]
            size = scene.width, scene.height
            if oriented:
                shapes = (label_quads(boxes, as_rectangles=True) / size).clip(0, 1).reshape(-1, 8)
            else:
                low, high = np.reshape(list(map(scene.inside, boxes)), (-1, 2, 2)).transpose(1, 0, 2) / size
                shapes = np.hstack([(low + high) / 2, high - low])
            rows = [" ".join(map(str, [classes.index(box.name), *x])) for box, x in zip(boxes, shapes, strict=True)]
            (folder / "labels" / name / f"{index}.txt").write_text("\n".join(rows))
    description = dict(path=str(folder.resolve()), train="images/train", val="images/val", names=classes)
    (folder / "data.yaml").write_text(yaml.safe_dump(description))
    return folder / "data.yaml"


def run_ultralytics(model, data, minutes, folder):
    from peers import YOLO

    oriented = model.endswith("-obb")
    trainer = YOLO(f"{model.removeprefix('ultralytics/')}.yaml")
    settings = dict(time=minutes / 60, pretrained=False, val=False, plots=False, project=folder.resolve(), name="run")
    trainer.train(data=in_yolo_form(data, folder / "data", oriented), **settings)
    trained = YOLO(folder / "run/weights/last.pt")
    records = []
    for scene in read_split(data / "val.json").scenes:
        (result,) = trained.predict(scene.path, conf=0.001, verbose=False)
        found = result.obb if oriented else result.boxes
        shapes = found.xyxyxyxy.flatten(1) if oriented else torch.hstack([found.xyxy[:, :2], found.xywh[:, 2:]])
        for shape, score, label in zip(shapes.tolist(), found.conf.tolist(), found.cls.tolist(), strict=True):
            record = dict(image_id=scene.id, category_name=result.names[int(label)], score=score)
            records.append(record | {"polygon" if oriented else "bbox": shape})
    (folder / "predictions.json").write_text(json.dumps(records))
    evaluate(data / "val.json", folder / "predictions.json", out=folder, oriented=oriented)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--minutes", type=float, nargs="+", default=[3, 15])
    parser.add_argument("--models", nargs="+", default=RIVALS)
    parser.add_argument("--ablation", action="store_true", help="super-mamba_s with none, each and all of its modules")
    parser.add_argument("--lanes", type=int, default=1, help="runs at once, each on its share of the cores")
    parser.add_argument("--out", type=Path, default=Path("work_dirs/race"))
    args = parser.parse_args()
    models = ABLATION if args.ablation else {model: model for model in args.models}
    times = sorted(args.minutes)
    with lanes(args.lanes) as pool:
        jobs = {}
        for minutes, (title, model) in itertools.product(times, models.items()):
            train = run_ultralytics if model.startswith("ultralytics/") else run_from_scratch
            jobs[title, minutes] = pool.submit(scores, train, model, args.data, minutes, args.out)
        results = {title: [jobs[title, minutes].result() for minutes in times] for title in models}

    classes = list(read_split(args.data / "val.json").category_ids)
    print_header("On val", "Model", "Minutes", "mAP50", "mAP75", "mAP50-95", *(f"AP50-95: {name}" for name in classes))
    for title, runs in results.items():
        for minutes, metrics in zip(times, runs, strict=True):
            keys = "mAP50", "mAP75", "mAP", *(f"AP/{name}" for name in classes)
            print_row(
                title, f"{minutes:g}", *("n/a" if metrics[k] is None else f"{100 * metrics[k]:.1f}" for k in keys)
            )
    with figure(args.out / "race.png", 10, 4) as drawing:
        for axes, key, name in zip(drawing.subplots(1, 2), ("mAP50", "mAP"), ("mAP50", "mAP50-95"), strict=True):
            for runs in results.values():
                axes.plot(times, [metrics[key] for metrics in runs], marker="o")
            axes.set(xlabel="Minutes of training", title=name, xlim=(0, None), ylim=(0, 1))
            axes.grid(alpha=0.3)
        drawing.legend(axes.lines, results, loc="outside lower center", ncols=min(len(results), 4))
    print(f"\nWrote {args.out / 'race.png'}")


if __name__ == "__main__":
    main()
