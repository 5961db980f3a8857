"""Write a detector as an ONNX file, and check it against PyTorch."""

import argparse

from ..errors import InputError
from .options import file_ending_in, score


def _size(text: str) -> tuple[int, int]:
    sides = text.lower().split("x")
    if len(sides) > 2 or not all(side.isdecimal() for side in sides):
        raise argparse.ArgumentTypeError(f"{text} is not a width and a height, such as 640x512")
    return int(sides[0]), int(sides[-1])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a checkpoint, or the name of shipped weights")
    parser.add_argument(
        "--out", type=file_ending_in(".onnx"), required=True, metavar="FILE.onnx", help="the file to write"
    )
    parser.add_argument(
        "--size", type=_size, metavar="WxH", help="take one image of this size, with no loop in the graph"
    )
    parser.add_argument("--nms", action="store_true", help="put NMS into the graph")
    parser.add_argument(
        "--score-thr", type=score, metavar="X", help="the lowest score that --nms keeps (default: 0.25)"
    )
    parser.add_argument("--precision", choices=["fp32", "fp16", "int8"], default="fp32", help="of the convolutions")
    parser.add_argument(
        "--calibrate",
        nargs="+",
        action="extend",
        default=[],
        metavar="SOURCE",
        help="for int8: images, videos or folders",
    )


def run(args: argparse.Namespace) -> None:
    if args.score_thr is not None and not args.nms:
        raise InputError("--score-thr is for --nms. Without that, the file gives every score.")

    from ..apis.export import export
    from ..console import console

    nms_from = (0.25 if args.score_thr is None else args.score_thr) if args.nms else None
    report = export(args.model, args.out, args.size, nms_from, args.precision, args.calibrate)
    console.print(f"Wrote {args.out}. {report}")
