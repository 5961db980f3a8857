"""Pipeline steps. Images are [height, width, bands] of uint8, and boxes are NumPy arrays of corners."""

from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS
from torch.utils.data import get_worker_info

from ..errors import InputError
from .images import MAX_PIXELS, require_at_most
from .preprocessing import MID_GREY, Preprocessing, in_fours


@TRANSFORMS.register_module()
class LoadImage(BaseTransform):
    """Read `img_path` and any `partner`, or take the array `img`. Boxes are left as they are.

    `settings` are those of `Preprocessing`. Decoded images are kept up to `cache_megabytes`, which a loader's workers
    divide among themselves.
    """

    def __init__(self, cache_megabytes: int = 0, max_pixels: int = MAX_PIXELS, **settings: Any) -> None:
        self.preprocessing, self.max_pixels = Preprocessing(**settings), max_pixels
        self._cache: dict[str, dict] = {}
        self._cache_bytes, self._cached_bytes = cache_megabytes * 2**20, 0

    def _resized(self, original: np.ndarray) -> dict:
        image = self.preprocessing.resized(original)
        factors = image.shape[1] / original.shape[1], image.shape[0] / original.shape[0]
        return dict(img=image, img_shape=image.shape[:2], ori_shape=original.shape[:2], scale_factor=factors)

    def _conformed(self, array: np.ndarray) -> np.ndarray:
        if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "buif":
            raise InputError(f"An image array should be [height, width] or [height, width, bands], not {array.shape}.")
        require_at_most(self.max_pixels, array.shape[1], array.shape[0], "The array")
        return self.preprocessing.conformed(np.atleast_3d(array), "The array")

    def transform(self, results: dict) -> dict:
        if "img" in results:
            return results | self._resized(self._conformed(results["img"]))
        path = results["img_path"]
        if path in self._cache:
            return results | self._cache[path]
        loaded = self._resized(self.preprocessing.read(path, results.get("partner"), self.max_pixels))
        worker = get_worker_info()
        if self._cached_bytes + loaded["img"].nbytes <= self._cache_bytes / (worker.num_workers if worker else 1):
            self._cache[path] = loaded
            self._cached_bytes += loaded["img"].nbytes
        return results | loaded


@TRANSFORMS.register_module()
class CropAroundObject(BaseTransform):
    """A `size` x `size` crop, zoomed and perhaps mirrored, which in `object_share` of cases holds a chosen object.

    An object with less than `least_visible` of its area in the crop becomes an ignored region, not background.
    """

    def __init__(
        self,
        size: int = 256,
        zoom: tuple[float, float] = (0.74, 1.35),
        object_share: float = 0.85,
        flip: float = 0.5,
        least_visible: float = 0.35,
    ) -> None:
        self.size, self.log_zoom, self.object_share = size, np.log(zoom), object_share
        self.flip, self.least_visible = flip, least_visible

    def _origin(self, results: dict, boxes: np.ndarray, extent: np.ndarray) -> np.ndarray:
        """The crop's top left corner in the zoomed image, whose width and height are `extent`."""
        low, high = np.minimum(extent - self.size, 0), np.maximum(extent - self.size, 0)
        chances = results["class_weights"][results["gt_bboxes_labels"]] * ~results["gt_ignore_flags"]
        if chances.any() and np.random.random() < self.object_share:
            box = boxes[np.random.choice(len(boxes), p=chances / chances.sum())]
            low, high = np.clip(box[2:] - self.size, low, high), np.clip(box[:2], low, high)
        return low + (high - low) * np.random.random(2)

    def transform(self, results: dict) -> dict:
        image, zoom = results["img"], np.exp(np.random.uniform(*self.log_zoom))
        boxes = results["gt_bboxes"] * np.tile(results["scale_factor"], 2) * zoom
        origin = self._origin(results, boxes, np.array(image.shape[1::-1]) * zoom)
        boxes -= np.tile(origin, 2)
        gains, shifts = np.array([zoom, zoom]), -origin
        if np.random.random() < self.flip:
            boxes[:, [0, 2]] = self.size - boxes[:, [2, 0]]
            gains[0], shifts[0] = -zoom, self.size + origin[0]
        # Boxes count from pixel edges, and OpenCV from pixel centres.
        matrix = np.column_stack([np.diag(gains), shifts + (gains - 1) / 2])
        parts = [
            cv2.warpAffine(x, matrix, (self.size, self.size), borderValue=(MID_GREY,) * 4) for x in in_fours(image)
        ]

        inside = boxes.clip(0, self.size)
        visible = (inside[:, 2:] - inside[:, :2]).prod(1) / (boxes[:, 2:] - boxes[:, :2]).prod(1)
        kept = visible > 0
        return results | dict(
            img=np.dstack(parts),
            img_shape=(self.size, self.size),
            gt_bboxes=inside[kept].astype(np.float32),
            gt_bboxes_labels=results["gt_bboxes_labels"][kept],
            gt_ignore_flags=(results["gt_ignore_flags"] | (visible < self.least_visible))[kept],
        )


@TRANSFORMS.register_module()
class GainOffsetJitter(BaseTransform):
    """Change contrast by up to the share `gain` and brightness by up to `offset`, as a sensor's auto-exposure does."""

    def __init__(self, gain: float = 0.3, offset: float = 30) -> None:
        self.gain, self.offset = gain, offset

    def transform(self, results: dict) -> dict:
        gain, offset = np.random.uniform(-1, 1, 2) * (self.gain, self.offset)
        table = ((np.arange(256) - MID_GREY) * (1 + gain) + MID_GREY + offset).round().clip(0, 255).astype(np.uint8)
        return results | dict(img=np.atleast_3d(cv2.LUT(results["img"], table)))


@TRANSFORMS.register_module()
class ColourJitter(BaseTransform):
    """Turn the hue by up to the share `hue` of a circle, and change saturation by up to the share `saturation`.

    It touches a three-band image, and the colour half of a pair. Infrared and multi-band images pass unchanged.
    """

    def __init__(self, hue: float = 0.015, saturation: float = 0.5) -> None:
        self.hue, self.saturation = hue, saturation

    def transform(self, results: dict) -> dict:
        image = results["img"]
        if image.shape[2] != 3 and not results.get("partner"):
            return results
        turn, gain = np.random.uniform(-1, 1, 2) * (256 * self.hue, self.saturation)
        levels = np.arange(256)
        table = np.dstack([(levels + round(turn)) % 256, (levels * (1 + gain)).clip(0, 255), levels]).astype(np.uint8)
        changed = cv2.LUT(cv2.cvtColor(image[..., :3], cv2.COLOR_RGB2HSV_FULL), table)
        return results | dict(img=np.dstack([cv2.cvtColor(changed, cv2.COLOR_HSV2RGB_FULL), image[..., 3:]]))
