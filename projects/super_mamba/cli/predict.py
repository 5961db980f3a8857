"""Find objects in images and videos, and write predictions.json and pictures."""

import argparse
from pathlib import Path

from ..errors import InputError
from .options import add_device_and_launcher, add_inference, add_score_thr, slicing_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a checkpoint, an ONNX file, or the name of shipped weights")
    parser.add_argument("sources", metavar="SOURCE", nargs="+", help="images, videos, folders and patterns")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    add_score_thr(parser, "the lowest score to report")
    parser.add_argument("--no-draw", action="store_true", help="write no pictures or videos")
    parser.add_argument(
        "--infrared", metavar="SOURCE", help="the partners of colour sources: a folder, by name, or else in order"
    )
    add_inference(parser)
    add_device_and_launcher(parser)


def run(args: argparse.Namespace) -> None:
    slicing = slicing_from(args)

    from ..apis.prediction import predict_files
    from ..console import console
    from ..distributed import processes
    from ..inference.loading import load_model
    from ..memory import keep_freed_memory

    keep_freed_memory()
    with processes(args.launcher, args.device, patience_hours=24):  # one may have a far longer video than the others
        model = load_model(args.model, args.device, args.score_thr, args.precision or "auto")
        predictor = model.predictor(args.score_thr, slicing)
        console.print(f"Device: {model.network.device}. {model.network}.")
        outcome = predict_files(predictor, model.profile, args.sources, args.out, not args.no_draw, args.infrared)
    for note in outcome.notes:
        console.print(note)
    if outcome.images:
        path = args.out / "predictions.json"
        console.print(f"Found {outcome.objects} objects in {outcome.images} images. Wrote {path}")
    if outcome.failures:
        raise InputError("\n  ".join(["These files could not be done:", *outcome.failures]))
