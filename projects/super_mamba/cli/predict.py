"""Find objects in images and videos, and write predictions.json and pictures."""

import argparse
from pathlib import Path

from ..errors import InputError
from .options import (
    add_device_and_launcher,
    add_inference,
    add_score_thr,
    add_steering,
    positive,
    slicing_from,
    steering_from,
)

WEAK_SHARE = 0.4  # detections down to this share of the lowest reported score still continue a track
FORMATS = "coco", "yolo", "voc", "dota", "csv", "mot"


def _formats(text: str) -> list[str]:
    names = [name.strip().lower() for name in text.split(",")]
    if unknown := [name for name in names if name not in FORMATS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(FORMATS)}")
    return names


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a checkpoint, an ONNX file, or the name of shipped weights")
    parser.add_argument(
        "sources", metavar="SOURCE", nargs="+", help="images, videos, folders and patterns, or one stream or camera"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    add_score_thr(parser, "the lowest score to report")
    drawing = parser.add_mutually_exclusive_group()
    drawing.add_argument("--no-draw", action="store_true", help="write no pictures or videos")
    drawing.add_argument(
        "--hits-only", action="store_true", help="draw only the photos and frames that have detections"
    )
    parser.add_argument("--track", action="store_true", help="follow and count the objects, into tracks.csv")
    parser.add_argument(
        "--format",
        type=_formats,
        action="extend",
        default=[],
        metavar="A,B",
        help=f"also write labels, under DIR/labels: any of {', '.join(FORMATS)}; mot tracks the objects",
    )
    parser.add_argument("--every", type=positive(int), default=1, metavar="N", help="look at one frame in N")
    parser.add_argument(
        "--reconnect", type=positive(float), metavar="SECONDS", help="how long to retry a broken stream (default: 30)"
    )
    parser.add_argument(
        "--infrared", metavar="SOURCE", help="the partners of colour sources: a folder, by name, or else in order"
    )
    add_steering(parser)
    add_inference(parser)
    add_device_and_launcher(parser)


def run(args: argparse.Namespace) -> None:
    slicing = slicing_from(args)

    from ..apis.prediction import Settings, predict_files
    from ..console import console
    from ..distributed import processes
    from ..inference.loading import load_model_quickly
    from ..inference.steering import Steering
    from ..media.live import PATIENCE, is_live
    from ..memory import keep_freed_memory

    if args.reconnect and not any(map(is_live, args.sources)):
        raise InputError("--reconnect is for a stream or a camera.")
    is_tracking = args.track or "mot" in args.format
    least_score = args.score_thr * (WEAK_SHARE if is_tracking else 1)
    track_from = args.score_thr if is_tracking else None
    formats = [name for name in dict.fromkeys(args.format) if name != "mot"]
    settings = Settings(not args.no_draw, args.hits_only, args.every, track_from, args.reconnect or PATIENCE, formats)
    steering = Steering(**steering_from(args))
    keep_freed_memory()
    with processes(args.launcher, args.device, patience_hours=24):  # one may have a far longer video than the others
        model = load_model_quickly(args.model, args.device, least_score, args.precision or "auto").steered(steering)
        predictor = model.predictor(least_score, slicing)
        console.print(f"Device: {model.network.device}. {model.network}.")
        outcome = predict_files(predictor, model.profile, args.sources, args.out, settings, args.infrared)
    for note in outcome.notes:
        console.print(note)
    if outcome.images:
        path = args.out / "predictions.json"
        console.print(f"Found {outcome.objects} objects in {outcome.images} images. Wrote {path}")
    if outcome.images and is_tracking:
        counts = "".join(f"\n  {name}: {count}" for name, count in outcome.tracks.most_common())
        console.print(f"Counted {outcome.tracks.total()} tracks. Wrote {args.out / 'tracks.csv'}{counts}")
    if outcome.failures:
        raise InputError("\n  ".join(["These files could not be done:", *outcome.failures]))
