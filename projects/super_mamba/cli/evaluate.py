"""Score a file of detections, from any tool, against labels."""

import argparse
from pathlib import Path
from typing import Any

from .options import add_score_thr, positive


def add_scoring(parser: argparse.ArgumentParser, *more_protocols: str) -> None:
    parser.add_argument(
        "--metric", choices=["coco", "dota", "points", *more_protocols], help="the protocol (default: coco)"
    )
    parser.add_argument(
        "--oriented", action="store_true", help="compare polygons, as `test` does for an oriented model"
    )
    parser.add_argument(
        "--max-dets",
        type=positive(int),
        metavar="N",
        help="count N detections for each image and class; COCO's own cap is 100",
    )
    add_score_thr(parser, "the threshold for precision, recall, F1 and pictures")
    parser.set_defaults(score_thr=None)  # the config's, or else the metric's own


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("labels", metavar="LABELS.json", type=Path, help="a COCO label file")
    parser.add_argument("predictions", metavar="PREDICTIONS.json", type=Path, help="from `predict`, or COCO results")
    parser.add_argument("--out", type=Path, metavar="DIR", help="where to write metrics.json, curves and DOTA's files")
    add_scoring(parser, "tracks")


def print_metrics(metrics: dict[str, Any]) -> None:
    from ..console import console, print_table
    from ..evaluation.scoring import SIZES, headline

    def row(title: str, *keys: str) -> list[str]:
        return [title, *("n/a" if metrics[key] is None else f"{metrics[key]:.3f}" for key in keys)]

    titles = dict(AP50="AP50", AP75="AP75", AP="AP50-95", precision="Precision", recall="Recall", f1="F1", iou="IoU")
    titles["pd"] = "Pd"
    by_class = [key.split("/", 1) for key in metrics if "/" in key and key.partition("/")[0] in titles]
    kinds = {kind: title for kind, title in titles.items() if kind in dict(by_class)}
    classes = dict.fromkeys(name for _, name in by_class)
    rows = [row(name, *(f"{kind}/{name}" for kind in kinds)) for name in classes]
    rows += [row(f"size: {size}", *(f"m{kind}_{size}" for kind in kinds)) for size in SIZES if f"mAP_{size}" in metrics]
    if kinds:
        print_table(["", *kinds.values()], rows)
    thresholds = {"": "At the threshold", "best_": "At the best threshold,"} if "score_thr" in metrics else {}
    for prefix, title in thresholds.items():
        values = (f"{name} {metrics[prefix + name.lower()]:.3f}" for name in ("precision", "recall", "F1"))
        console.print(f"{title} {metrics[f'{prefix}score_thr']:g}: {'  '.join(values)}")
    others = [key for key in metrics if "/" in key and key.partition("/")[0] not in titles]  # other metrics' scores
    if others:
        print_table(["", "Score"], [row(key, key) for key in others if isinstance(metrics[key], int | float)])
    if "true_count" in metrics:
        console.print(f"{metrics['count']} tracks for {metrics['true_count']} objects")
    for line in [headline(metrics), *metrics.get("notes", [])]:
        console.print(line)


def run(args: argparse.Namespace) -> None:
    from ..apis.evaluate import evaluate

    settings = dict(oriented=args.oriented, score_thr=args.score_thr, max_detections=args.max_dets)
    print_metrics(evaluate(args.labels, args.predictions, args.metric or "coco", args.out, **settings))
