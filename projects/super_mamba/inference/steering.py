"""What a user may change about a trained model's predictions, in `predict`, `test` and `Detector` alike."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np

from ..errors import InputError
from ..identity import ClassIndex
from ..media.preprocessing import MOST_ZOOM, Preprocessing
from ..slicing.detection import Network
from ..structures import Instances
from ..structures.overlap import nms
from .black_hot import in_either_polarity, on_negatives

SAME_OBJECT_IOU = 0.6  # as in the configs' NMS
POLARITIES = "white-hot", "black-hot"


@dataclass(frozen=True)
class Steering:
    """The options `--only-classes`, `--agnostic`, `--bands`, `--zoom`, `--gsd` and `--polarity`."""

    only_classes: str | Sequence[str] | None = None  # names, as a list or with commas
    agnostic: bool = False
    bands: Sequence[int] | None = None  # which of each file's bands, counted from 1
    zoom: float | None = None  # multiplies the model's own scale
    gsd: float | None = None  # a source's pixel size in metres, where its file does not say
    polarity: str | None = None  # of thermal sources: "white-hot" or "black-hot"

    def __post_init__(self) -> None:
        if self.zoom is not None and not (isinstance(self.zoom, Real) and 1 / 100 <= self.zoom <= MOST_ZOOM):
            raise InputError(f"The zoom should be from 0.01 to {MOST_ZOOM}, not {self.zoom!r}.")
        if self.gsd is not None and not (isinstance(self.gsd, Real) and 0 < self.gsd < math.inf):
            raise InputError(f"The gsd should be a number of metres above 0, not {self.gsd!r}.")
        if self.polarity not in (None, *POLARITIES):
            raise InputError(f"The polarity should be {' or '.join(POLARITIES)}, not {self.polarity!r}.")
        is_list = isinstance(self.bands, Sequence) and all(isinstance(x, Integral) and x >= 1 for x in self.bands)
        if self.bands is not None and not (is_list and self.bands):
            raise InputError(f"The bands should be whole numbers from 1, such as 3,2,1, not {self.bands!r}.")

    def labels(self, classes: Sequence[str]) -> list[int] | None:
        """Give the labels of the chosen classes, or None for all."""
        if self.only_classes is None:
            return None
        index = ClassIndex(classes)
        names = self.only_classes
        if isinstance(names, str):  # one name may hold a comma itself
            names = [names] if names.strip() and index.find(names) is not None else names.split(",")
        if not (labels := {index[str(name)] for name in names if str(name).strip()}):
            raise InputError(f"No class is chosen. The model has {', '.join(classes)}.")
        return sorted(labels)

    def preprocessing(self, own: Preprocessing) -> Preprocessing:
        """Change a model's `own` way of reading images."""
        if self.bands:
            may_be_pairs = own.bands == 4 and len(self.bands) == 3  # they then choose among the colour file's
            if not own.takes(len(self.bands)) and not may_be_pairs:
                raise InputError(f"{len(self.bands)} bands are chosen, and the model takes {own.bands}.")
            own = replace(own, file_bands=tuple(self.bands))
        if self.polarity and own.bands != 1:
            raise InputError(f"--polarity is for a model of one band, and this one takes {own.bands}.")
        if self.gsd:
            if not own.gsd_range:
                raise InputError(
                    "The model was trained on images of unknown ground resolution, so --gsd means nothing to it. "
                    "Use --zoom."
                )
            own = replace(own, source_gsd=self.gsd)
        return own.zoomed(self.zoom) if self.zoom else own

    def network(self, own: Network, classes: Sequence[str], preprocessing: Preprocessing) -> Network:
        """Give a network that reports only the chosen classes, and with `agnostic` only the best for each object."""
        labels = self.labels(classes)
        if self.polarity == "black-hot":
            own = on_negatives(own)
        elif preprocessing.thermal and not self.polarity:  # first, so that the objects of every class have a say
            own = in_either_polarity(own)

        def chosen(detections: Instances) -> Instances:
            if labels is not None:
                detections = detections[np.isin(detections.labels, labels)]
            if self.agnostic:
                detections = detections[nms(detections.without_classes(), SAME_OBJECT_IOU, len(detections))]
            return detections

        return own if labels is None and not self.agnostic else lambda images: list(map(chosen, own(images)))
