"""Oriented boxes as one of MMDetection's box types, so that its own transforms move them."""

from typing import Any

import cv2
import numpy as np
from mmdet.structures.bbox import BaseBoxes, HorizontalBoxes, register_box, register_box_converter
from torch import Tensor

from .instances import Instances


@register_box("oriented")
class OrientedBoxes(BaseBoxes):
    """Each row is four corners: x1, y1, ..., x4, y4. Widths and heights are those of the upright bounds."""

    box_dim = 8

    def _objects(self) -> Instances:
        return Instances.of(self.tensor.reshape(-1, 8).numpy(), np.zeros(self.tensor.numel() // 8))

    def _as_tensor(self, values: np.ndarray) -> Tensor:
        return self.tensor.new_tensor(values.copy()).reshape(*self.tensor.shape[:-1], *values.shape[1:])

    def _become(self, objects: Instances) -> None:
        self.tensor = self._as_tensor(objects.polygons.reshape(-1, 8))

    def bounds(self) -> HorizontalBoxes:
        return HorizontalBoxes(self._as_tensor(self._objects().boxes))

    @property
    def centers(self) -> Tensor:
        return self.bounds().centers

    @property
    def widths(self) -> Tensor:
        return self.bounds().widths

    @property
    def heights(self) -> Tensor:
        return self.bounds().heights

    @property
    def areas(self) -> Tensor:
        return self._as_tensor(self._objects().areas)

    def project_(self, homography_matrix: Any) -> None:
        self._become(self._objects().transformed(homography_matrix))

    def flip_(self, img_shape: tuple[int, int], direction: str = "horizontal") -> None:
        flips = np.array(dict(horizontal=(1, 0), vertical=(0, 1), diagonal=(1, 1))[direction])
        self.project_(np.column_stack([np.diag(1 - 2 * flips), flips * img_shape[1::-1]]))

    def translate_(self, distances: tuple[float, float]) -> None:
        self._become(self._objects().moved(distances))

    def rescale_(self, scale_factor: tuple[float, float]) -> None:
        self._become(self._objects().scaled(scale_factor))

    def rotate_(self, center: tuple[float, float], angle: float) -> None:
        self.project_(cv2.getRotationMatrix2D(center, -angle, 1))

    def clip_(self, img_shape: tuple[int, int]) -> None:
        self._become(self._objects().clipped(img_shape[1::-1]))

    def is_inside(self, img_shape: tuple[int, int], all_inside: bool = False, allowed_border: int = 0) -> Tensor:
        is_inside = self.bounds().is_inside(img_shape, all_inside, allowed_border)
        return is_inside & (self.areas > 0)  # `clip_` leaves one point of a box that lay outside

    def _refuse(*_: Any, **__: Any) -> Any:
        raise NotImplementedError("A step of the pipeline needs upright boxes, and these are oriented.")

    resize_ = find_inside_points = overlaps = from_instance_masks = _refuse


@register_box_converter(OrientedBoxes, HorizontalBoxes)
def _to_upright(corners: Tensor) -> Tensor:
    return OrientedBoxes(corners).bounds().tensor
