"""Rank likely errors in a dataset's labels, and list near-duplicate images across its splits."""

import argparse
from pathlib import Path

from ..errors import InputError
from .options import add_device, add_inference, slicing_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a checkpoint, an ONNX file, or the name of shipped weights")
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="a folder that `convert` wrote")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="where to write")
    add_inference(parser)
    add_device(parser)


def run(args: argparse.Namespace) -> None:
    slicing = slicing_from(args)

    from ..apis.audit import audit
    from ..console import console
    from ..evaluation.label_errors import LEAST_SCORE
    from ..inference.loading import load_model
    from ..memory import keep_freed_memory

    keep_freed_memory()
    model = load_model(args.model, args.device, LEAST_SCORE, args.precision or "auto")
    report = audit(model.predictor(LEAST_SCORE, slicing), model.profile, args.model, args.data, args.out)
    for note in report.notes:
        console.print(note)
    console.print(f"Wrote {len(report.entries)} doubtful labels, worst first, to {args.out / 'audit.json'}")
    for kind, count in report.counts().items():
        console.print(f"  {kind}: {count}" + f", drawn in {kind}.jpg" * bool(count))
    console.print(
        f"Images with a near-duplicate in another split: {len(report.duplicates)}, in {args.out / 'duplicates.csv'}"
    )
    if report.failures:
        raise InputError("\n  ".join(["These files could not be done:", *report.failures]))
