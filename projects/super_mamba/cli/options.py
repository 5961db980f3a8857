"""Arguments that several commands share."""

import argparse
import math
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

from ..errors import without_secrets
from ..slicing.settings import MERGES, METRICS, Slicing


class _StoreOnce(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        if vars(namespace).setdefault("given_options", {}).setdefault(self.dest, values) != values:
            raise argparse.ArgumentError(self, "is given twice, with different values, and takes only one")
        setattr(namespace, self.dest, values)


class Parser(argparse.ArgumentParser):
    """Refuses an option that is given twice, where argparse would keep only the last value."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.register("action", None, _StoreOnce)

    def error(self, message: str) -> NoReturn:
        super().error(without_secrets(message))


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def positive_number(text: str) -> float:
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError(f"{text} is not above 0")
        return value

    return positive_number


def score(text: str) -> float:
    if not 0 <= (value := float(text)) <= 1:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and 1")
    return value


def band_numbers(text: str) -> list[int]:
    if not all(word.strip().isdecimal() and int(word) for word in text.split(",")):
        raise argparse.ArgumentTypeError(f"{text} is not a list of bands counted from 1, such as 3,2,1")
    return list(map(int, text.split(",")))


def file_ending_in(*suffixes: str) -> Callable[[str], Path]:
    def file(text: str) -> Path:
        if Path(text).suffix.lower() not in suffixes:
            raise argparse.ArgumentTypeError(f"{text} should end in {' or '.join(suffixes)}")
        return Path(text)

    return file


def _setting(text: str) -> str:
    if "=" not in text:
        raise argparse.ArgumentTypeError(f"{text} is not KEY=VALUE")
    return text


def add_score_thr(parser: argparse.ArgumentParser, meaning: str) -> None:
    parser.add_argument("--score-thr", type=score, default=0.25, metavar="X", help=f"{meaning} (default: 0.25)")


def add_steering(parser: argparse.ArgumentParser) -> None:
    steering = parser.add_argument_group("steering")
    steering.add_argument("--only-classes", metavar="A,B", help="report only the classes of these names")
    steering.add_argument("--agnostic", action="store_true", help="one box for an object, whatever its class")
    steering.add_argument("--bands", type=band_numbers, metavar="3,2,1", help="which of the file's bands, from 1")
    steering.add_argument("--zoom", type=positive(float), metavar="X", help="multiply the model's own scale")
    steering.add_argument(
        "--gsd", type=positive(float), metavar="METRES", help="the source's pixel size, where its file does not say"
    )
    steering.add_argument("--polarity", metavar="white-hot|black-hot", help="how a thermal source shows warmth")


def add_inference(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--precision", choices=["auto", "fp32", "bf16"], help="default: auto, which is bf16 where fast")
    group = parser.add_argument_group("slicing", "Each default gives way to the `slicing` of the model's config.")

    def add(flag: str, setting: str, meaning: str, **details: Any) -> None:
        default = getattr(Slicing, setting)
        group.add_argument(
            flag, dest=f"slicing_{setting}", help=meaning + f" (default: {default})" * bool(default), **details
        )

    add("--slice", "size", "cut tiles of N px; by default only large images are cut", type=int, metavar="N")
    add("--overlap", "overlap", "the share of a tile that its neighbour sees too", type=float, metavar="X")
    add(
        "--whole-image",
        "whole_image",
        "also look at the image shrunk to one tile",
        action=argparse.BooleanOptionalAction,
    )
    add("--merge", "merge", "how the tiles' boxes become one list", choices=MERGES)
    add("--merge-metric", "metric", "how SAHI's three merges measure overlap", choices=METRICS)
    add("--merge-thr", "threshold", "the least overlap of two boxes of one object", type=float, metavar="X")
    add("--tile-batch", "batch", "tiles at a time; by default it goes by their size", type=int, metavar="N")


def steering_from(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("only_classes", "agnostic", "bands", "zoom", "gsd", "polarity")}


def slicing_from(args: argparse.Namespace) -> dict[str, Any]:
    """The settings that were given, checked before anything is loaded."""
    given = {x.name: value for x in fields(Slicing) if (value := getattr(args, f"slicing_{x.name}")) is not None}
    Slicing.of(given)
    return given


def add_cfg_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        type=_setting,
        default=[],
        metavar="KEY=VALUE",
        help="change the config, as in model.backbone.sam=False",
    )


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", metavar="D", help="cpu, cuda, cuda:1 or mps (default: a GPU if there is one)")


def add_device_and_launcher(parser: argparse.ArgumentParser) -> None:
    add_device(parser)
    parser.add_argument(
        "--launcher",
        choices=["none", "pytorch", "slurm"],
        default="none",
        help="what started this as one of several processes; torchrun is noticed without it",
    )
    parser.add_argument("--local-rank", "--local_rank", help=argparse.SUPPRESS)  # mim's launcher adds it


def add_config_and_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="a config file, or a shipped config such as super-mamba_n")
    parser.add_argument("--data", metavar="DIR", help="a folder of COCO <split>.json files, as `convert` writes")
    add_cfg_options(parser)
