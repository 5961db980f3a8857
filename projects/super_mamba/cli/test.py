"""Score a checkpoint on a dataset's split."""

import argparse
from pathlib import Path

from .evaluate import add_scoring, print_metrics
from .options import add_config_and_data, add_device_and_launcher, add_inference, config_from, slicing_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_and_data(parser)
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="a .pth file, or the name of shipped weights")
    parser.add_argument("--split", default="val", help="the split to score (default: %(default)s)")
    parser.add_argument(
        "--work-dir", metavar="DIR", help="for the results and the log (default: work_dirs/<config's name>/test)"
    )
    parser.add_argument(
        "--show-dir", type=Path, metavar="DIR", help="draw hits, false alarms and misses into this folder"
    )
    add_scoring(parser)
    add_inference(parser)
    add_device_and_launcher(parser)


def run(args: argparse.Namespace) -> None:
    from ..apis.testing import test
    from ..console import console
    from ..engine.config import is_classifier
    from ..engine.distributed import processes

    flags = {
        "test_evaluator.type": args.metric and {"coco": "BoxMetric", "dota": "DotaMetric"}[args.metric],
        "test_evaluator.max_detections": args.max_dets,
        "test_cfg.precision": args.precision,
        "device": args.device,
        "slicing": slicing_from(args),
    }
    config = config_from(args.config, args.cfg_options, data_root=args.data, work_dir=args.work_dir, **flags)
    config.test_evaluator.score_thr = args.score_thr
    config.setdefault("work_dir", str(Path("work_dirs", Path(config.filename).stem, "test")))
    with processes(args.launcher, config.get("device")) as config.launcher:
        print_metrics(test(config, args.checkpoint, args.split, args.show_dir))
    pictures = f", and pictures to {args.show_dir}" if args.show_dir else ""
    files = "metrics.json" if is_classifier(config) else "metrics.json, predictions.json"
    console.print(f"Wrote {files} and curves/ to {config.work_dir}{pictures}")
