"""Draw training curves, augmented training samples or heat maps."""

import argparse
from pathlib import Path

from .options import add_config_and_data, file_ending_in, positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(required=True, dest="kind")
    runs = kinds.add_parser("runs", help="loss and mAP of one run or several")
    runs.add_argument("work_dirs", metavar="WORK_DIR", type=Path, nargs="+")
    runs.add_argument("--against", choices=["step", "minutes"], default="step", help="default: %(default)s")
    samples = kinds.add_parser("samples", help="training samples after augmentation, with their boxes")
    add_config_and_data(samples)
    samples.add_argument("--count", type=positive(int), default=16, metavar="N", help="default: %(default)s")
    heat_maps = kinds.add_parser("heatmaps", help="the neck's P3, P4 and P5 over an image")
    heat_maps.add_argument("model", metavar="MODEL", help="a checkpoint, or the name of shipped weights")
    heat_maps.add_argument("image", metavar="IMAGE", type=Path)
    picture = file_ending_in(".png", ".jpg", ".jpeg", ".pdf")
    for kind in (runs, samples, heat_maps):
        kind.add_argument("--out", type=picture, required=True, metavar="FILE", help="the picture to write")


def run(args: argparse.Namespace) -> None:
    from ..console import console

    if args.kind == "runs":
        from ..visualization.plots import plot_runs

        plot_runs(args.work_dirs, args.out, args.against)
    else:
        from ..apis.inspection import draw_heat_maps, draw_training_samples
        from ..configs import run_config

        if args.kind == "samples":
            draw_training_samples(run_config(args.config, args.cfg_options, args.data), args.count, args.out)
        else:
            draw_heat_maps(args.model, args.image, args.out)
    console.print(f"Wrote {args.out}")
