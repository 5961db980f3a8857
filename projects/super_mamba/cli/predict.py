"""Find objects in images, and write predictions.json and pictures."""

import argparse
from pathlib import Path

from ..errors import InputError
from .options import add_score_thr


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a checkpoint, or the name of shipped weights")
    parser.add_argument("sources", metavar="SOURCE", nargs="+", help="image files and folders")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    add_score_thr(parser, "the lowest score to report")
    parser.add_argument("--no-draw", action="store_true", help="write no pictures")


def run(args: argparse.Namespace) -> None:
    from ..apis.detector import Detector
    from ..apis.prediction import predict_files
    from ..console import console
    from ..engine.memory import keep_freed_memory

    keep_freed_memory()
    detector = Detector(args.model, score_thr=args.score_thr)
    console.print(f"Device: {detector.device}. Scan backend: {detector.scan_backend}.")
    outcome = predict_files(detector, args.sources, args.out, draw=not args.no_draw)
    console.print(
        f"Found {len(outcome.records)} objects in {outcome.images} images. Wrote {args.out / 'predictions.json'}"
    )
    if outcome.failures:
        raise InputError("\n  ".join(["These files were left out:", *outcome.failures]))
