"""Convert a dataset's labels to COCO JSON. No image is copied; patches and video frames are written."""

import argparse
from pathlib import Path

from ..errors import InputError
from ..identity import class_name, folded
from .options import positive, score

DROPPED_TO_SHOW = 20
READERS_OPTIONS = (
    "size",
    "classes",
    "fold",
    "lists",
    "version",
    "names",
    "columns",
    "point_size",
    "first_frame",
    "every",
    "oriented",
    "class_field",
)


def _further_source(text: str) -> tuple[str, Path]:
    format_name, _, source = text.partition(":")
    if not source:
        raise argparse.ArgumentTypeError(f"{text} is not FORMAT:SRC, as in cvat:exports/batch2")
    return format_name.lower(), Path(source).expanduser()  # a shell expands no ~ after a colon


def _renames(words: list[str]) -> dict[str, str]:
    renames: dict[str, tuple[str, str]] = {}
    for word in words:
        old, _, new = word.partition("=")
        try:
            pair = class_name(old), class_name(new)
        except ValueError as error:
            raise InputError(f"--rename takes OLD=NEW, not {word!r}.") from error
        if renames.setdefault(folded(pair[0]), pair)[1] != pair[1]:
            raise InputError(f"--rename gives {pair[0]!r} two new names.")
    return dict(renames.values())


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "format",
        metavar="FORMAT",
        type=str.lower,
        help="voc, yolo, coco, cvat, geo, masks, csv, mot, vedai, m3fd, llvip, hit-uav or dota",
    )
    parser.add_argument("source", metavar="SRC", type=Path, help="the dataset's folder")
    parser.add_argument("out", metavar="OUT", type=Path, help="where to write <split>.json")
    repeatable: dict = dict(action="append", default=[])
    parser.add_argument(
        "--also", type=_further_source, metavar="FORMAT:SRC", help="merge a further source", **repeatable
    )
    parser.add_argument("--images", type=Path, metavar="DIR", help="the images that a source lacks", **repeatable)
    parser.add_argument("--rename", metavar="OLD=NEW", help="rename a class, or join it to another", **repeatable)
    parser.add_argument(
        "--modality",
        choices=["ir", "rgb", "rgb+ir"],
        type=str.lower,
        help="the images to use (paired datasets default to ir)",
    )
    parser.add_argument(
        "--infrared", type=Path, metavar="DIR", help="pair your colour images with the ones of the same name here"
    )
    vedai = parser.add_argument_group("vedai")
    vedai.add_argument("--size", type=int, choices=[512, 1024], help="default: 512")
    vedai.add_argument("--classes", type=int, choices=[8, 9], help="default: 8")
    vedai.add_argument(
        "--fold", type=int, choices=range(1, 11), metavar="1..10", help="an official fold, not the 7:2:1 split"
    )
    parser.add_argument_group("m3fd").add_argument("--lists", action="store_true", help="require the lists in meta/")
    parser.add_argument_group("hit-uav").add_argument(
        "--oriented", action="store_true", help="take the oriented labels"
    )
    parser.add_argument_group("masks and mot").add_argument(
        "--names", metavar="NAMES", help="one class for all values, or as in car,ship or 1=car,2=ship"
    )
    parser.add_argument_group("geo").add_argument("--class-field", metavar="NAME", help="the attribute with the class")
    csv = parser.add_argument_group("csv", "--point-size is also for cvat and geo, and --every for cvat and mot.")
    csv.add_argument("--columns", metavar="NAMES", help="as in image,xmin,ymin,xmax,ymax,class; default: the header")
    csv.add_argument("--point-size", type=positive(float), metavar="N", help="the box around a point (default: 12 px)")
    csv.add_argument("--first-frame", type=int, choices=[0, 1], help="default: 0 if a row has that, and else 1")
    csv.add_argument("--every", type=positive(int), metavar="N", help="keep one in N of a video's frames")
    dota = parser.add_argument_group("dota", "--patch-size and --area-thr are also for geo.")
    dota.add_argument(
        "--version",
        choices=["1.0", "1.5", "2.0"],
        type=lambda text: text.lstrip("vV"),
        help="default: as the labels show",
    )
    dota.add_argument("--patch-size", type=positive(int), metavar="N", help="cut patches of N x N pixels into OUT")
    dota.add_argument("--gap", type=int, metavar="N", help="the patches' overlap (default: 200)")
    dota.add_argument("--scales", type=positive(float), nargs="+", metavar="X", help="default: 1")
    dota.add_argument(
        "--area-thr", type=score, metavar="X", help="the share of an object that a patch must hold (default: 0.7)"
    )


def _given(**options: object) -> dict:
    return {name: value for name, value in options.items() if value is not None and value is not False}


def run(args: argparse.Namespace) -> None:
    from ..apis.convert import convert, summary_rows
    from ..console import console, print_table

    options = _given(**{name: getattr(args, name) for name in READERS_OPTIONS})
    patches = _given(size=args.patch_size, gap=args.gap, scales=args.scales, least_area=args.area_thr)
    if patches and not args.patch_size:
        raise InputError("--gap, --scales and --area-thr need --patch-size.")
    options |= dict(also=args.also, images=args.images, renames=_renames(args.rename))
    conversion = convert(args.format, args.source, args.out, args.modality, args.infrared, patches, **options)
    print_table(["", *conversion.splits], summary_rows(conversion))
    for line in [*conversion.notes, *(f"Dropped {reason}." for reason in conversion.dropped[:DROPPED_TO_SHOW])]:
        console.print(line)
    if skipped := conversion.skipped:
        for line in skipped.summary():
            console.print(line)
        console.print(f"Files skipped: {len(skipped)}, listed in {args.out / 'skipped.txt'}.")
    listed = f", listed in {args.out / 'dropped.txt'}" if conversion.dropped else ""
    console.print(f"Boxes clipped to their image: {conversion.clipped}. Dropped: {len(conversion.dropped)}{listed}.")
    console.print("Wrote " + ", ".join(str(args.out / f"{split}.json") for split in conversion.splits))
