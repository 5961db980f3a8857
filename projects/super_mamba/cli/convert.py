"""Convert a dataset's labels to COCO JSON. No image is copied."""

import argparse
from collections import Counter
from pathlib import Path

from ..errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("format", metavar="FORMAT", type=str.lower, help="hit-uav or voc")
    parser.add_argument("source", metavar="SRC", type=Path, help="the dataset's folder")
    parser.add_argument("out", metavar="OUT", type=Path, help="where to write <split>.json")


def run(args: argparse.Namespace) -> None:
    from ..console import console, print_table
    from ..datasets.converters import READERS

    if args.format not in READERS:
        raise InputError(f"{args.format} is not a known format. Choose from {', '.join(READERS)}.")
    conversion = READERS[args.format](args.source)
    conversion.write(args.out)

    splits = conversion.splits.values()
    counts = [Counter(box.name for scene in scenes for box in scene.boxes) for scenes in splits]
    rows = [["images", *map(len, splits)]]
    rows += [[name, *(count[name] for count in counts)] for name in conversion.classes]
    if any(count[None] for count in counts):
        rows.append(["ignored regions", *(count[None] for count in counts)])
    print_table(["", *conversion.splits], rows)
    for line in [*conversion.notes, *(f"Dropped {reason}." for reason in conversion.dropped)]:
        console.print(line)
    console.print(f"Boxes clipped to their image: {conversion.clipped}. Dropped: {len(conversion.dropped)}.")
    console.print("Wrote " + ", ".join(str(args.out / f"{split}.json") for split in conversion.splits))
