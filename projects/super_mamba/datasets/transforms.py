"""Pipeline steps. Images are [height, width, bands] of uint8, and boxes are NumPy arrays of corners."""

from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.registry import TRANSFORMS
from torch.utils.data import get_worker_info

from ..media.preprocessing import Preprocessing, in_fours, resize, scaled_size
from ..media.stretch import MID_GREY

Range = tuple[float, float]
LEAST_SIDE = 2  # an object that a whole image's shrinking leaves shorter than this, in pixels, cannot be learned


@TRANSFORMS.register_module()
class KeepPath(BaseTransform):
    """Holds a pipeline's first place, which `inference_detector` gives to a step of its own when it has an array."""

    def transform(self, results: dict) -> dict:
        return results


@TRANSFORMS.register_module()
class LoadImage(BaseTransform):
    """Read `img_path` and any `partner`, or take MMDetection's array `img`, whose colour is BGR. Boxes are left alone.

    `settings` are those of `Preprocessing`. Decoded images are kept up to `cache_megabytes`, which a loader's workers
    divide among themselves. The latest is kept in any case, for the next patch of the same scene.
    """

    def __init__(self, cache_megabytes: int = 0, **settings: Any) -> None:
        self.preprocessing = Preprocessing(**settings)
        self._cache: dict[str, dict] = {}
        self._latest: dict[str, dict] = {}
        self._cache_bytes, self._cached_bytes = cache_megabytes * 2**20, 0

    def can_keep(self, sizes: Iterable[tuple[int, int]], workers: int) -> bool:
        """Whether each of a loader's workers has room for all images of these widths and heights."""
        pixels = sum(width * height * self.preprocessing.scale_for(width, height) ** 2 for width, height in sizes)
        return pixels * self.preprocessing.bands <= self._cache_bytes / max(workers, 1)

    def _resized(self, original: np.ndarray) -> dict:
        image = self.preprocessing.resized(original)
        factors = image.shape[1] / original.shape[1], image.shape[0] / original.shape[0]
        return dict(img=image, img_shape=image.shape[:2], ori_shape=original.shape[:2], scale_factor=factors)

    def transform(self, results: dict) -> dict:
        if "img" in results:
            pixels = results["img"][..., ::-1] if results["img"].shape[2:] == (3,) else results["img"]
            return results | self._resized(self.preprocessing.conformed(pixels, "The array"))
        path = results["img_path"]
        if kept := self._cache.get(path) or self._latest.get(path):
            return results | kept
        self._latest.clear()
        loaded = self._latest[path] = self._resized(self.preprocessing.read(path, results.get("partner")))
        worker = get_worker_info()
        if self._cached_bytes + loaded["img"].nbytes <= self._cache_bytes / (worker.num_workers if worker else 1):
            self._cache[path] = loaded
            self._cached_bytes += loaded["img"].nbytes
        return results | loaded


def _warped(image: np.ndarray, gains: np.ndarray, shifts: np.ndarray, size: np.ndarray) -> np.ndarray:
    """A picture of `size` in which the image's point p lies at gains * p + shifts. Each is a pair of x and y."""
    # Only the part that shows is passed on, since OpenCV warps nothing over 32,767 px.
    ends, extent = np.sort([-shifts / gains, (size - shifts) / gains], axis=0), image.shape[1::-1]
    low, high = (ends + np.array([[-2], [3]])).clip(0, extent).astype(int)
    image, shifts = image[low[1] : high[1], low[0] : high[0]], shifts + gains * low
    if gains[1] < 0.5:  # interpolation alone would skip pixels, and small objects with them
        image = resize(image, scaled_size(image.shape[1], image.shape[0], gains[1]))
        gains = gains * (high - low) / image.shape[1::-1]
    # Boxes count from pixel edges, and OpenCV from pixel centres.
    matrix = np.column_stack([np.diag(gains), shifts + (gains - 1) / 2])
    return np.dstack([cv2.warpAffine(x, matrix, size.tolist(), borderValue=(MID_GREY,) * 4) for x in in_fours(image)])


@TRANSFORMS.register_module()
class CropAroundObject(BaseTransform):
    """A patch of the image, resized to fit `size` x `size` and perhaps mirrored.

    Args:
        zoom: The range of the magnification. The patch is the square that fills the crop at it.
        patch: In place of `zoom`, ranges of the patch's width and of its height, in pixels at the model's scale. The
            patch keeps its shape, and grey fills the rest of the crop.
        object_share: The share of patches that hold a chosen object. The others lie anywhere, so most are background.
        whole_share: The share of crops that are the whole image, in place of a patch.
        least_visible: An object with less of its area in the patch becomes an ignored region, not background.
    """

    def __init__(
        self,
        size: int = 256,
        zoom: Range = (0.74, 1.35),
        patch: tuple[Range, Range] | None = None,
        object_share: float = 0.85,
        whole_share: float = 0,
        flip: float = 0.5,
        least_visible: float = 0.35,
    ) -> None:
        self.size, self.log_zoom, self.patch = size, np.log(zoom), None if patch is None else np.array(patch, float)
        if self.patch is not None and (self.patch.shape != (2, 2) or self.patch.min() < 1):
            raise ValueError(f"patch should be ((least width, most width), (least height, most height)), not {patch}")
        self.object_share, self.whole_share, self.flip, self.least_visible = (
            object_share,
            whole_share,
            flip,
            least_visible,
        )

    def _shape(self, whole_image: np.ndarray | None) -> tuple[float, np.ndarray]:
        """The zoom, and the width and height that the patch takes up in the crop."""
        if whole_image is not None:
            sides = whole_image
        elif self.patch is not None:
            sides = np.array([np.random.uniform(*lengths) for lengths in self.patch])
        else:
            return np.exp(np.random.uniform(*self.log_zoom)), np.array([self.size, self.size])
        zoom = self.size / sides.max()
        return zoom, (sides * zoom).round().clip(min=1).astype(int)

    def _origin(self, results: dict, boxes: np.ndarray, extent: np.ndarray, filled: np.ndarray) -> np.ndarray:
        """The patch's top left corner in the zoomed image, whose width and height are `extent`."""
        low, high = np.minimum(extent - filled, 0), np.maximum(extent - filled, 0)
        chances = results["class_weights"][results["gt_bboxes_labels"]] * ~results["gt_ignore_flags"]
        if chances.any() and np.random.random() < self.object_share:
            box = boxes[np.random.choice(len(boxes), p=chances / chances.sum())]
            low, high = np.clip(box[2:] - filled, low, high), np.clip(box[:2], low, high)
        return low + (high - low) * np.random.random(2)

    def transform(self, results: dict) -> dict:
        image, extent = results["img"], np.array(results["img"].shape[1::-1])
        is_whole = self.whole_share > 0 and np.random.random() < self.whole_share
        zoom, filled = self._shape(extent if is_whole else None)
        boxes = results["gt_bboxes"] * np.tile(results["scale_factor"], 2) * zoom
        origin = self._origin(results, boxes, extent * zoom, filled)
        boxes -= np.tile(origin, 2)
        gains, shifts = np.array([zoom, zoom]), -origin
        if np.random.random() < self.flip:
            boxes[:, [0, 2]] = filled[0] - boxes[:, [2, 0]]
            gains[0], shifts[0] = -zoom, filled[0] + origin[0]
        crop = np.full((self.size, self.size, image.shape[2]), MID_GREY, np.uint8)
        crop[: filled[1], : filled[0]] = _warped(image, gains, shifts, filled)

        inside, sides = boxes.clip(0, np.tile(filled, 2)), boxes[:, 2:] - boxes[:, :2]
        visible = (inside[:, 2:] - inside[:, :2]).prod(1) / sides.prod(1)
        unclear = (visible < self.least_visible) | (is_whole & (sides.max(1) < LEAST_SIDE))
        kept = visible > 0
        return results | dict(
            img=crop,
            img_shape=(self.size, self.size),
            gt_bboxes=inside[kept].astype(np.float32),
            gt_bboxes_labels=results["gt_bboxes_labels"][kept],
            gt_ignore_flags=(results["gt_ignore_flags"] | unclear)[kept],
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
