"""How an image is sliced: the config key `slicing`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

from ..errors import InputError

MERGES = ("stitch", "nms", "nmm", "greedy_nmm")
METRICS = ("ios", "iou")
LEAST_SIZE = 32


@dataclass(frozen=True)
class Slicing:
    size: int | None = None  # a tile's side in the source's pixels; None slices large images only
    overlap: float = 0.2
    whole_image: bool = False  # also look at all of the image, shrunk to one tile, for objects larger than tiles
    merge: str = "stitch"
    metric: str = "ios"  # for all merges but "stitch"
    threshold: float = 0.5
    batch: int | None = None  # tiles at a time; None goes by their size

    def __post_init__(self) -> None:
        def within(value: Any, low: float, high: float = float("inf"), kind: Any = int | float) -> bool:
            return isinstance(value, kind) and low <= value <= high

        rules = {
            "size": (self.size is None or within(self.size, LEAST_SIZE, kind=int), f"a whole number from {LEAST_SIZE}"),
            "overlap": (within(self.overlap, 0, 0.9), "from 0 to 0.9"),
            "whole_image": (isinstance(self.whole_image, bool), "True or False"),
            "merge": (self.merge in MERGES, f"one of {', '.join(MERGES)}"),
            "metric": (self.metric in METRICS, f"one of {', '.join(METRICS)}"),
            "threshold": (within(self.threshold, 0.01, 1), "from 0.01 to 1"),
            "batch": (self.batch is None or within(self.batch, 1, kind=int), "a whole number from 1"),
        }
        for key, (holds, wanted) in rules.items():
            if not holds:
                raise InputError(f"The slicing {key} should be {wanted}, not {getattr(self, key)!r}.")

    @classmethod
    def of(cls, *layers: Mapping[str, Any] | None) -> Self:
        """From dicts of settings, each of which overrides those before it."""
        settings: dict[str, Any] = {}
        for layer in layers:
            if not isinstance(layer, Mapping | None):
                raise InputError(f"slicing should be a dict, such as dict(size=640), not {layer!r}.")
            settings |= layer or {}
        keys = [field.name for field in fields(cls)]
        if unknown := settings.keys() - keys:
            raise InputError(f"slicing has no setting {min(unknown)!r}. It has {', '.join(keys)}.")
        return cls(**settings)
