"""Write a detector as an ONNX file, and check it against PyTorch."""

import argparse

from .options import file_ending_in


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a checkpoint, or the name of shipped weights")
    parser.add_argument(
        "--out", type=file_ending_in(".onnx"), required=True, metavar="FILE.onnx", help="the file to write"
    )


def run(args: argparse.Namespace) -> None:
    from ..apis.export import export
    from ..console import console

    worst = export(args.model, args.out)
    console.print(
        f"Wrote {args.out}. On new sizes it is within {worst.pixels:.1g} px and {worst.score:.1g} in score of PyTorch."
    )
