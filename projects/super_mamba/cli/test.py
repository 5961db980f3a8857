"""Score a checkpoint on a dataset's split."""

import argparse
from pathlib import Path

from .evaluate import add_scoring, print_metrics
from .options import (
    add_config_and_data,
    add_device_and_launcher,
    add_inference,
    add_steering,
    file_ending_in,
    slicing_from,
    steering_from,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_and_data(parser)
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="a .pth file, or the name of shipped weights")
    parser.add_argument("--split", help="the split to score (default: val)")
    parser.add_argument(
        "--work-dir", metavar="DIR", help="for the results and the log (default: work_dirs/<config's name>/test)"
    )
    parser.add_argument(
        "--show-dir", type=Path, metavar="DIR", help="draw hits, false alarms and misses into this folder"
    )
    parser.add_argument(
        "--out", type=file_ending_in(".pkl", ".pickle"), metavar="FILE.pkl", help="pickle the predictions"
    )
    parser.add_argument("--tta", action="store_true", help="also look at each image's mirror image")
    add_scoring(parser)
    add_steering(parser)
    add_inference(parser)
    add_device_and_launcher(parser)


def run(args: argparse.Namespace) -> None:
    from ..apis.testing import test

    metrics = test(
        args.config,
        args.checkpoint,
        args.data,
        split=args.split,
        work_dir=args.work_dir,
        show_dir=args.show_dir,
        out=args.out,
        tta=args.tta,
        metric=args.metric,
        oriented=args.oriented,
        max_dets=args.max_dets,
        score_thr=args.score_thr,
        precision=args.precision,
        slicing=slicing_from(args),
        device=args.device,
        launcher=args.launcher,
        cfg_options=args.cfg_options,
        **steering_from(args),
    )
    print_metrics(metrics)
