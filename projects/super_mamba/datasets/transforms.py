"""Pipeline steps. Images are [height, width, bands] of uint8, and boxes are NumPy arrays of corners."""

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS
from torch.utils.data import get_worker_info

from .images import conform_array, read_image

PADDING = 114  # the grey that the network's input has as zero


@TRANSFORMS.register_module()
class LoadImage(BaseTransform):
    """Read `img_path`, or take the array `img`, with `bands` bands and resized by `scale`. Boxes are left as they are.

    Decoded images are kept up to `cache_megabytes`, which a loader's workers divide among themselves.
    """

    def __init__(self, bands: int = 3, scale: float = 1.0, cache_megabytes: int = 0) -> None:
        self.bands, self.scale, self.cache_bytes = bands, scale, cache_megabytes * 2**20
        self._cache: dict[str, dict] = {}
        self._cached_bytes = 0

    def _resized(self, image: np.ndarray) -> dict:
        height, width = image.shape[:2]
        size = max(round(width * self.scale), 1), max(round(height * self.scale), 1)
        if size != (width, height):
            image = np.atleast_3d(cv2.resize(image, size, interpolation=cv2.INTER_AREA))
        factors = size[0] / width, size[1] / height
        return dict(img=image, img_shape=size[::-1], ori_shape=(height, width), scale_factor=factors)

    def transform(self, results: dict) -> dict:
        if "img" in results:
            return results | self._resized(conform_array(results["img"], self.bands))
        path = results["img_path"]
        if path in self._cache:
            return results | self._cache[path]
        loaded, worker = self._resized(read_image(path, self.bands)), get_worker_info()
        if self._cached_bytes + loaded["img"].nbytes <= self.cache_bytes / (worker.num_workers if worker else 1):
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
        crop = cv2.warpAffine(image, matrix, (self.size, self.size), borderValue=(PADDING,) * 4)

        inside = boxes.clip(0, self.size)
        visible = (inside[:, 2:] - inside[:, :2]).prod(1) / (boxes[:, 2:] - boxes[:, :2]).prod(1)
        kept = visible > 0
        return results | dict(
            img=np.atleast_3d(crop),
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
        table = ((np.arange(256) - PADDING) * (1 + gain) + PADDING + offset).round().clip(0, 255).astype(np.uint8)
        return results | dict(img=np.atleast_3d(cv2.LUT(results["img"], table)))
