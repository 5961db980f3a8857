"""Train a model, and leave best.pth and last.pth in the work folder."""

import argparse
from pathlib import Path

from .options import add_config_and_data, add_device_and_launcher, config_from, positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config_and_data(parser)
    parser.add_argument("--work-dir", metavar="DIR", help="for weights and logs (default: work_dirs/<config's name>)")
    parser.add_argument("--epochs", type=positive(int), metavar="N", help="train for N epochs")
    parser.add_argument(
        "--max-time", type=positive(float), metavar="MINUTES", help="fit the whole schedule into this time"
    )
    parser.add_argument("--resume", action="store_true", help="go on from the work folder's last.pth")
    parser.add_argument(
        "--fine-tune", metavar="MODEL", help="start from a checkpoint or shipped weights, of any classes and bands"
    )
    parser.add_argument(
        "--amp", action="store_true", help="fp16 on a GPU without bf16; bf16 is the default wherever it is fast"
    )
    add_device_and_launcher(parser)


def run(args: argparse.Namespace) -> None:
    from ..apis.training import train
    from ..console import console
    from ..engine.distributed import processes
    from ..evaluation.scoring import headline

    options = args.cfg_options + ["optim_wrapper.precision=mixed"] * args.amp
    flags = dict(data_root=args.data, work_dir=args.work_dir, fine_tune=args.fine_tune, device=args.device)
    config = config_from(args.config, options, resume=args.resume, **flags)
    config.cfg_options = options  # for a later --resume
    config.setdefault("work_dir", str(Path("work_dirs", Path(config.filename).stem)))
    with processes(args.launcher, config.get("device")) as config.launcher:
        best = train(config, args.epochs, args.max_time)
    console.print(f"{Path(config.work_dir, 'best.pth')}: {headline(best)} on val")
