"""The one record for objects, whether they are labelled or detected."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from .rectangles import signed_areas, to_quads, to_rectangles, upright_bounds
from .shapes import all_within


@dataclass(frozen=True, eq=False)
class Instances:
    """A table of objects, with an array for each column. A column that does not apply is None.

    Indexing and `concatenate` cover every column, so a new one is one more field.
    Coordinates are pixels, counted from the image's top left edge. A pair of numbers is x and y.
    """

    boxes: ndarray  # [objects, 4]: left, top, right, bottom. For oriented boxes, these are their upright bounds.
    labels: ndarray  # indices into a list of classes
    scores: Any = None  # of detections
    images: Any = None  # in a table of several images, each object's index among them
    ignored: Any = None  # a labelled region that is neither object nor background
    difficult: Any = None  # DOTA's flag
    mask_areas: Any = None  # a labelled object's own area, by which COCO's metric sorts it into a size
    quads: Any = None  # [objects, 4, 2]: oriented boxes' corners
    track_ids: Any = None  # -1 for an object that has no track

    @classmethod
    def of(cls, boxes: ArrayLike = (), labels: ArrayLike = (), **columns: ArrayLike) -> Self:
        """Make a table from lists or arrays, with boxes and scores as float64.

        Boxes are upright, with four numbers each, or oriented: rectangles of five numbers, or four corners.
        """
        types = dict(scores=np.float64, images=np.int64, track_ids=np.int64, ignored=bool, difficult=bool)
        arrays = {name: np.asarray(values, types.get(name)) for name, values in columns.items()}
        shapes = np.asarray(boxes, np.float64)
        if shapes.shape[1:] == (5,):
            shapes = to_quads(shapes)
        shapes = shapes.reshape(-1, 4, 2) if shapes.shape[1:] in ((8,), (4, 2)) else shapes.reshape(-1, 4)
        return cls(shapes, np.asarray(labels, np.int64), **arrays).with_shapes(shapes)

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
    def is_oriented(self) -> bool:
        return self.quads is not None

    @property
    def shapes(self) -> ndarray:
        """The quads of oriented boxes, or else the upright boxes, as compiled loops take them."""
        return np.ascontiguousarray(self.quads if self.is_oriented else self.boxes)

    def with_shapes(self, shapes: ndarray) -> Self:
        """Give the same objects other upright boxes [objects, 4] or quads [objects, 4, 2]."""
        if shapes.ndim == 2:
            return replace(self, boxes=shapes, quads=None)
        return replace(self, boxes=upright_bounds(shapes), quads=shapes)

    def with_mean_shapes(self, sums: ndarray, weights: ndarray) -> Self:
        """Give each object a weighted sum of shapes over its weight. A mean of quads is made a rectangle again."""
        means = (sums.T / weights).T
        return self.with_shapes(means if means.ndim == 2 else to_quads(to_rectangles(means)))

    @property
    def sizes(self) -> ndarray:
        """The width and height of each box's upright bounds."""
        return self.boxes[:, 2:] - self.boxes[:, :2]

    @property
    def areas(self) -> ndarray:
        return abs(signed_areas(self.quads)) if self.is_oriented else self.sizes.prod(1)

    @property
    def centres(self) -> ndarray:
        return (self.boxes[:, :2] + self.boxes[:, 2:]) / 2

    @property
    def polygons(self) -> ndarray:
        """[objects, 4, 2]: each box's corners. An upright box's run clockwise on the screen, from the top left."""
        return self.quads if self.is_oriented else self.boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)

    @property
    def coco_boxes(self) -> ndarray:
        """Each box's left, top, width and height."""
        return np.column_stack([self.boxes[:, :2], self.sizes])

    def moved(self, shift: ArrayLike) -> Self:
        quads = self.quads + shift if self.is_oriented else None
        return replace(self, boxes=self.boxes + _for_both_corners(shift), quads=quads)

    def scaled(self, factors: ArrayLike) -> Self:
        """Multiply the coordinates by one positive factor, or by a pair."""
        quads = self.quads * factors if self.is_oriented else None
        return replace(self, boxes=self.boxes * _for_both_corners(factors), quads=quads)

    def transformed(self, matrix: ArrayLike) -> Self:
        """Move the corners by an affine matrix [2, 3] or a homography. An upright box becomes the bounds of its own."""
        matrix = np.asarray(matrix, np.float64)
        corners = self.polygons @ matrix[:, :2].T + matrix[:, 2]
        if len(matrix) == 3:
            corners = corners[..., :2] / corners[..., 2:]
        if not self.is_oriented:
            return self.with_shapes(upright_bounds(corners))
        is_mirrored = matrix[0, 0] * matrix[1, 1] < matrix[0, 1] * matrix[1, 0]
        return self.with_shapes(corners[:, ::-1].copy() if is_mirrored else corners)

    def clipped(self, size: ArrayLike) -> Self:
        """Cut the boxes to an image of this width and height. One that lies outside it is left with no area.

        An oriented box keeps its angle and shrinks to its part inside, so a corner may still reach out.
        """
        if not self.is_oriented:
            return replace(self, boxes=self.boxes.clip(0, _for_both_corners(size)))
        return self.with_shapes(all_within(self.shapes, (0.0, 0.0, *np.asarray(size, np.float64).tolist())))

    def mirrored(self, width: float) -> Self:
        """Swap left and right, in an image of this width."""
        return self.transformed(np.array([[-1, 0, width], [0, 1, 0]]))


def _for_both_corners(pair: ArrayLike) -> ndarray:
    values = np.asarray(pair)
    return np.concatenate([values, values]) if values.ndim else values
