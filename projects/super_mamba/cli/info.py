"""Show a model's parameters, FLOPs, classes and scan backend."""

import argparse
from pathlib import Path

from .options import add_cfg_options, positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="CONFIG|MODEL", help="a config, a checkpoint or an ONNX file, or a shipped name"
    )
    parser.add_argument(
        "--size",
        type=positive(int),
        default=640,
        metavar="N",
        help="count FLOPs at N x N pixels (default: %(default)s)",
    )
    add_cfg_options(parser)


def _exported_facts(path: Path) -> dict[str, str]:
    from ..inference.loading import load_model

    network, profile, *_ = load_model(path)
    return {"Classes": ", ".join(profile.classes), "Input": str(profile.preprocessing), "Runs on": str(network)}


def _model_facts(args: argparse.Namespace) -> dict[str, str]:
    from mmengine.device import get_device

    from ..apis.cost import count_flops, count_parameters
    from ..checkpoints.format import read_checkpoint
    from ..checkpoints.stored_model import build_model, build_stored_model
    from ..configs import bands_key, run_config, shipped_configs
    from ..datasets.profile import DataProfile
    from ..models.detectors.pgi import without_training_parts
    from ..ops import scan_backend

    backend = scan_backend(get_device())
    if args.model.endswith(".py") or args.model in shipped_configs():
        settings = run_config(args.model, args.cfg_options).model
        model = build_model(settings, args.model)
        bands = settings.backbone[bands_key(settings.backbone)]
        classes = getattr(model, "bbox_head", model).num_classes
        facts = {"Classes": f"{classes}, until --data sets them", "Input": f"{bands} bands"}
    else:
        checkpoint = read_checkpoint(args.model)
        profile = DataProfile.of(checkpoint)
        meta = checkpoint["meta"]
        model = build_stored_model(checkpoint, args.model)
        bands = profile.preprocessing.bands
        facts = {
            "Classes": ", ".join(profile.classes),
            "Input": str(profile.preprocessing),
            "Trained for": f"{meta['iter']:,} steps, {meta['minutes']:.1f} minutes",
        }
    in_training = count_parameters(model)
    model = without_training_parts(model)
    flops, scan_flops = count_flops(model, bands, args.size, args.size)
    in_use = count_parameters(model)
    return facts | {
        "Parameters": f"{in_use:,}" + f", and {in_training:,} in training" * (in_training > in_use),
        "GFLOPs": f"{flops / 1e9:.2f} at {args.size}x{args.size} (2 x multiply-adds), {scan_flops / 1e9:.2f} in scans",
        "Scan backend": f"{backend} on {get_device()}",
    }


def run(args: argparse.Namespace) -> None:
    from ..console import console
    from ..inference.loading import is_exported

    for name, value in (_exported_facts(Path(args.model)) if is_exported(args.model) else _model_facts(args)).items():
        console.print(f"{name + ':':14}{value}")
