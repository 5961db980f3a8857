"""Score a checkpoint on a dataset's split."""

import argparse
from pathlib import Path

from .options import add_config_and_data, add_score_thr, config_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_and_data(parser)
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="a .pth file, or the name of shipped weights")
    parser.add_argument("--split", default="val", help="the split to score (default: %(default)s)")
    parser.add_argument(
        "--work-dir", metavar="DIR", help="for metrics.json and the log (default: work_dirs/<config's name>/test)"
    )
    parser.add_argument("--show-dir", type=Path, metavar="DIR", help="draw the detections into this folder")
    add_score_thr(parser, "the lowest score to draw")


def run(args: argparse.Namespace) -> None:
    from ..apis.runs import test
    from ..console import console, print_table

    config = config_from(args.config, args.cfg_options, data_root=args.data, work_dir=args.work_dir)
    config.setdefault("work_dir", str(Path("work_dirs", Path(config.filename).stem, "test")))
    metrics = test(config, args.checkpoint, args.split, args.show_dir, args.score_thr)
    classes = [key.removeprefix("AP/") for key in metrics if key.startswith("AP/")]
    rows = [(name, f"{metrics[f'AP50/{name}']:.3f}", f"{metrics[f'AP/{name}']:.3f}") for name in classes]
    print_table(["Class", "AP50", "AP50-95"], rows)
    console.print(
        f"mAP50 {metrics['mAP50']:.3f}  mAP75 {metrics['mAP75']:.3f}  mAP50-95 {metrics['mAP']:.3f} on {args.split}"
    )
    console.print(
        f"Wrote {Path(config.work_dir, 'metrics.json')}"
        + (f", and pictures in {args.show_dir}" if args.show_dir else "")
    )
