"""The one record for objects, whether they are labelled or detected."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Instances:
    """A table of objects, with an array for each column. A column that does not apply is None.

    Indexing and `concatenate` cover every column, so a new one, such as an angle or a track's id, is one more field.
    Coordinates are pixels, counted from the image's top left edge. A pair of numbers is x and y.
    """

    boxes: ndarray  # [objects, 4]: left, top, right, bottom
    labels: ndarray  # indices into a list of classes
    scores: Any = None  # of detections
    images: Any = None  # in a table of several images, each object's index among them
    ignored: Any = None  # a labelled region that is neither object nor background
    difficult: Any = None  # DOTA's flag
    mask_areas: Any = None  # a labelled object's own area, by which COCO's metric sorts it into a size

    @classmethod
    def of(cls, boxes: ArrayLike = (), labels: ArrayLike = (), **columns: ArrayLike) -> Self:
        """Make a table from lists or arrays, with boxes and scores as float64."""
        types = dict(scores=np.float64, images=np.int64, ignored=bool, difficult=bool)
        arrays = {name: np.asarray(values, types.get(name)) for name, values in columns.items()}
        return cls(np.asarray(boxes, np.float64).reshape(-1, 4), np.asarray(labels, np.int64), **arrays)

    @classmethod
    def concatenate(cls, tables: Iterable[Self]) -> Self:
        """Join tables that have the same columns. None at all give a table of no detections."""
        tables = list(tables) or [cls.of(scores=(), images=())]
        columns = {name: np.concatenate([vars(table)[name] for table in tables]) for name in tables[0].columns()}
        return replace(tables[0], **columns)

    def columns(self) -> dict[str, ndarray]:
        return {name: column for name, column in vars(self).items() if column is not None}

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: ndarray | slice) -> Self:
        """Choose objects by indices, a mask or a slice."""
        return replace(self, **{name: column[chosen] for name, column in self.columns().items()})

    def best_first(self) -> Self:
        return self[np.argsort(-self.scores, kind="stable")]

    def in_image(self, index: int) -> Self:
        """Mark every object as being in the image of this index."""
        return replace(self, images=np.full(len(self), index))

    def without_classes(self) -> Self:
        """Give every object the label 0, for comparing boxes whatever their classes."""
        return replace(self, labels=np.zeros_like(self.labels))

    @property
    def sizes(self) -> ndarray:
        """Each box's width and height."""
        return self.boxes[:, 2:] - self.boxes[:, :2]

    @property
    def areas(self) -> ndarray:
        return self.sizes.prod(1)

    @property
    def centres(self) -> ndarray:
        return (self.boxes[:, :2] + self.boxes[:, 2:]) / 2

    @property
    def polygons(self) -> ndarray:
        """[objects, 4, 2]: each box's corners, from the top left one, anticlockwise on the screen."""
        return self.boxes[:, [0, 1, 0, 3, 2, 3, 2, 1]].reshape(-1, 4, 2)

    @property
    def coco_boxes(self) -> ndarray:
        """Each box's left, top, width and height."""
        return np.column_stack([self.boxes[:, :2], self.sizes])

    def moved(self, shift: ArrayLike) -> Self:
        return replace(self, boxes=self.boxes + _for_both_corners(shift))

    def scaled(self, factors: ArrayLike) -> Self:
        """Multiply the coordinates by one factor, or by a pair."""
        return replace(self, boxes=self.boxes * _for_both_corners(factors))

    def clipped(self, size: ArrayLike) -> Self:
        """Cut the boxes to an image of this width and height. One that lies outside it is left with no area."""
        return replace(self, boxes=self.boxes.clip(0, _for_both_corners(size)))

    def mirrored(self, width: float) -> Self:
        """Swap left and right, in an image of this width."""
        left, top, right, bottom = self.boxes.T
        return replace(self, boxes=np.column_stack([width - right, top, width - left, bottom]))


def _for_both_corners(pair: ArrayLike) -> ndarray:
    values = np.asarray(pair)
    return np.concatenate([values, values]) if values.ndim else values
