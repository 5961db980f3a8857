"""Show a model's parameters, FLOPs, classes and scan backend."""

import argparse
from pathlib import Path

from .options import add_cfg_options, config_from, positive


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
    from ..apis.detector import read_exported

    network, profile, _ = read_exported(path)
    return {"Classes": ", ".join(profile.classes), "Input": str(profile.preprocessing), "Runs on": str(network)}


def _model_facts(args: argparse.Namespace) -> dict[str, str]:
    from mmengine.device import get_device

    from ..apis.cost import count_flops, count_parameters
    from ..engine.checkpoint import read_checkpoint, stored_profile
    from ..engine.config import bands_key, shipped_configs
    from ..engine.stored_model import build_model, build_stored_model
    from ..models.detectors.pgi import without_training_parts
    from ..ops import scan_backend

    backend = scan_backend(get_device())
    if args.model.endswith(".py") or args.model in shipped_configs():
        settings = config_from(args.model, args.cfg_options).model
        model, bands = build_model(settings, args.model), settings.backbone[bands_key(settings.backbone)]
        classes = getattr(model, "bbox_head", model).num_classes
        facts = {"Classes": f"{classes}, until --data sets them", "Input": f"{bands} bands"}
    else:
        checkpoint = read_checkpoint(args.model)
        profile, meta = stored_profile(checkpoint), checkpoint["meta"]
        model, bands = build_stored_model(checkpoint, args.model), profile.preprocessing.bands
        facts = {
            "Classes": ", ".join(profile.classes),
            "Input": str(profile.preprocessing),
            "Trained for": f"{meta['iter']:,} steps, {meta['minutes']:.1f} minutes",
        }
    in_training, model = count_parameters(model), without_training_parts(model)
    flops, scan_flops = count_flops(model, bands, args.size, args.size)
    in_use = count_parameters(model)
    return facts | {
        "Parameters": f"{in_use:,}" + f", and {in_training:,} in training" * (in_training > in_use),
        "GFLOPs": f"{flops / 1e9:.2f} at {args.size}x{args.size} (2 x multiply-adds), {scan_flops / 1e9:.2f} in scans",
        "Scan backend": f"{backend} on {get_device()}",
    }


def run(args: argparse.Namespace) -> None:
    from ..apis.detector import is_exported
    from ..console import console

    for name, value in (_exported_facts(Path(args.model)) if is_exported(args.model) else _model_facts(args)).items():
        console.print(f"{name + ':':14}{value}")
