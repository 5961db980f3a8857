"""Train a model, and leave best.pth and last.pth in the work folder."""

import argparse

from .options import add_config_and_data, add_device_and_launcher, positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_and_data(parser)
    parser.add_argument("--work-dir", metavar="DIR", help="for weights and logs (default: work_dirs/<config's name>)")
    parser.add_argument(
        "--epochs", type=positive(int), metavar="N", help="train for N epochs (default: by the amount of data)"
    )
    parser.add_argument(
        "--max-time", type=positive(float), metavar="MINUTES", help="fit the whole schedule into this time"
    )
    parser.add_argument(
        "--resume",
        nargs="?",
        const=True,
        default=False,
        metavar="PATH",
        help="go on from the work folder's last.pth, or from PATH",
    )
    parser.add_argument(
        "--auto-scale-lr", action="store_true", help="scale the rate by the batch size, over all processes"
    )
    parser.add_argument(
        "--fine-tune", metavar="MODEL", help="start from a checkpoint or shipped weights, of any classes and bands"
    )
    parser.add_argument("--from-scratch", action="store_true", help="do not start from the shipped base weights")
    parser.add_argument(
        "--unlabelled", "--unlabeled", metavar="DIR", help="also learn from these images, which have no labels"
    )
    parser.add_argument(
        "--amp", action="store_true", help="fp16 on a GPU without bf16; bf16 is the default wherever it is fast"
    )
    add_device_and_launcher(parser)


def run(args: argparse.Namespace) -> None:
    from ..apis.training import train

    train(
        args.config,
        args.data,
        work_dir=args.work_dir,
        epochs=args.epochs,
        max_time=args.max_time,
        resume=True if args.resume == "auto" else args.resume,  # MMDetection's word for the latest
        fine_tune=args.fine_tune,
        from_scratch=args.from_scratch,
        unlabelled=args.unlabelled,
        amp=args.amp,
        auto_scale_lr=args.auto_scale_lr,
        device=args.device,
        launcher=args.launcher,
        cfg_options=args.cfg_options,
    )
