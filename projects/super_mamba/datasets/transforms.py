"""Pipeline steps that load and crop. Images are [height, width, bands] of uint8, and boxes are arrays of corners."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise, product
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmdet.datasets.transforms import LoadAnnotations, PackDetInputs
from mmdet.registry import TRANSFORMS
from mmdet.structures.bbox import BaseBoxes, HorizontalBoxes
from torch.utils.data import get_worker_info

from ..labels.coco_file import parse_polygons
from ..labels.outlines import label_quads
from ..labels.scenes import Box
from ..media.preprocessing import Preprocessing, in_fours, resize, scaled_size
from ..media.stretch import MID_GREY
from ..structures import Instances
from ..structures.box_type import OrientedBoxes
from .scaling import CROP_SIZE

Range = tuple[float, float]
LEAST_SIDE = 2  # an object that a whole image's shrinking leaves shorter than this, in pixels, cannot be learned
# A mosaic's seams move by up to half of the coarsest stride. A network that has seen them only between its cells misses
# objects at a seam anywhere else, as in a tile of a scene that was joined from frames.
SEAM_SHIFT = 16
_UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def corners_of(results: dict) -> np.ndarray:
    """Give a sample's boxes as an array, also if they are one of MMDetection's box types. Oriented rows have eight."""
    boxes = results["gt_bboxes"]
    if isinstance(boxes, OrientedBoxes):
        return boxes.numpy()
    return boxes.convert_to("hbox").numpy() if isinstance(boxes, BaseBoxes) else boxes


def sample_objects(results: dict) -> Instances:
    """Give the labelled objects of a sample that has been through `LoadAnnotations`."""
    return Instances.of(corners_of(results), results["gt_bboxes_labels"], ignored=results["gt_ignore_flags"])


def _boxes_like(earlier: Any, objects: Instances) -> Any:
    """Give the objects' boxes in the form that a sample's `earlier` ones had."""
    if objects.is_oriented:
        return OrientedBoxes(objects.quads.reshape(-1, 8).astype(np.float32), clone=False)
    boxes = objects.boxes.astype(np.float32)
    return HorizontalBoxes(boxes) if isinstance(earlier, BaseBoxes) else boxes


@TRANSFORMS.register_module()
class LoadOrientedAnnotations(LoadAnnotations):
    """Takes the place of `LoadAnnotations` for an `OrientedHead`. Each box is the smallest rectangle of its polygon."""

    def _load_bboxes(self, results: dict) -> None:
        entries = results.get("instances", [])
        if all("quad" in entry for entry in entries):  # `LabelledImages` has worked them out
            quads = np.array([entry["quad"] for entry in entries]).reshape(-1, 4, 2)
        else:
            boxes = [Box(entry["bbox"], None, polygons=parse_polygons(entry.get("mask"))) for entry in entries]
            quads = label_quads(boxes, as_rectangles=True)
        quads *= results.get("polygon_factors", 1)
        results["gt_bboxes"] = OrientedBoxes(quads.reshape(-1, 8).astype(np.float32), clone=False)
        results["gt_ignore_flags"] = np.array([entry["ignore_flag"] for entry in entries], bool)


@TRANSFORMS.register_module()
class KeepPath(BaseTransform):
    """Holds a pipeline's first place, which `inference_detector` gives to a step of its own when it has an array."""

    def transform(self, results: dict) -> dict:
        return results


@TRANSFORMS.register_module()
class LoadImage(BaseTransform):
    """Read `img_path` and any `partner`, or take MMDetection's array `img`, whose colour is BGR.

    Args:
        cache_megabytes: Decoded images are kept up to this size, which a loader's workers divide among themselves. The
            latest is kept in any case, for the next patch of the same scene.
        resize_boxes: Whether the boxes go to the model's scale with the image. For scoring, they must not.
        before_crop: Whether one of our crops is the next step to touch the image. That needs no copy of a kept image,
            and does any enlarging itself, so that only its patch is enlarged.
        settings: Those of `Preprocessing`. With `bgr`, colours come out reversed.
    """

    def __init__(
        self, cache_megabytes: int = 0, resize_boxes: bool = True, before_crop: bool = False, **settings: Any
    ) -> None:
        self.preprocessing = Preprocessing(**settings)
        self.resize_boxes = resize_boxes
        self.before_crop = before_crop
        is_enlarged_later = before_crop and not self.preprocessing.longest_side
        self._later_zoom = max(self.preprocessing.scale, 1) if is_enlarged_later else 1
        self._loading = replace(self.preprocessing, scale=self.preprocessing.scale / self._later_zoom)
        self._cache: dict[str, dict] = {}
        self._latest: dict[str, dict] = {}
        self._cache_bytes = cache_megabytes * 2**20
        self._cached_bytes = 0

    def _room(self) -> float:
        worker = get_worker_info()
        return self._cache_bytes / (worker.num_workers if worker else 1)

    def can_keep(self, sizes: Iterable[tuple[int, int]]) -> bool:
        """Whether this process's cache has room for all images of these widths and heights."""
        pixels = sum(width * height * self._loading.scale_for(width, height) ** 2 for width, height in sizes)
        return pixels * self.preprocessing.bands <= self._room()

    def _resized(self, original: np.ndarray) -> dict:
        image = self._loading.for_image(original.shape[1], original.shape[0], lambda: original).resized(original)
        factors = image.shape[1] / original.shape[1], image.shape[0] / original.shape[0]
        return dict(img=image, img_shape=image.shape[:2], ori_shape=original.shape[:2], scale_factor=factors)

    def _loaded(self, results: dict) -> dict:
        if "img" in results:
            pixels = results["img"][..., ::-1] if results["img"].shape[2:] == (3,) else results["img"]
            return self._resized(self.preprocessing.conformed(pixels, "The array"))
        path = results["img_path"]
        if kept := self._cache.get(path) or self._latest.get(path):
            return kept
        self._latest.clear()
        loaded = self._latest[path] = self._resized(self.preprocessing.read(path, results.get("partner")))
        if results.get("is_cached", True) and self._cached_bytes + loaded["img"].nbytes <= self._room():
            self._cache[path] = loaded
            self._cached_bytes += loaded["img"].nbytes
        return loaded

    def transform(self, results: dict) -> dict:
        results = results | self._loaded(results) | dict(later_zoom=self._later_zoom)
        if self.preprocessing.bgr:
            results["img"] = results["img"][..., ::-1].copy()
        elif not self.before_crop:
            results["img"] = results["img"].copy()
        factors = np.tile(results["scale_factor"], 2)
        if self.resize_boxes and (factors != 1).any():
            if "instances" in results:
                results["instances"] = [dict(x, bbox=(factors * x["bbox"]).tolist()) for x in results["instances"]]
            if "gt_bboxes" in results:
                resized = Instances.of(corners_of(results), ()).scaled(results["scale_factor"])
                results["gt_bboxes"] = _boxes_like(results["gt_bboxes"], resized)
            results["polygon_factors"] = results["scale_factor"]
        return results


def only_loading(dataset: Any) -> Preprocessing | None:
    """Give the settings of a dataset's `LoadImage`, if its pipeline does nothing else to the images."""
    steps = getattr(getattr(dataset, "pipeline", None), "transforms", ())
    changing = [step for step in steps if not isinstance(step, KeepPath | LoadAnnotations | PackDetInputs)]
    return changing[0].preprocessing if len(changing) == 1 and isinstance(changing[0], LoadImage) else None


def _warped(image: np.ndarray, linear: np.ndarray, shifts: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Make a picture of `size` in which the image's point p lies at linear @ p + shifts. Pairs are x and y."""
    # Only the part that shows is passed on, since OpenCV warps nothing over 32,767 px.
    ends = (_UNIT_SQUARE * size - shifts) @ np.linalg.inv(linear).T
    low, high = np.array([ends.min(0) - 2, ends.max(0) + 3]).clip(0, image.shape[1::-1]).astype(int)
    if (low == high).any():  # a corner beside a turned image
        return np.full((size[1], size[0], image.shape[2]), MID_GREY, image.dtype)
    image = image[low[1] : high[1], low[0] : high[0]]
    shifts = shifts + linear @ low
    if (zoom := np.hypot(*linear[0])) < 0.5:  # interpolation alone would skip pixels, and small objects with them
        image = resize(image, scaled_size(image.shape[1], image.shape[0], zoom))
        linear = linear * (high - low) / image.shape[1::-1]
    # Boxes count from pixel edges, and OpenCV from pixel centres.
    matrix = np.column_stack([linear, shifts + (linear.sum(1) - 1) / 2])
    return np.dstack([cv2.warpAffine(x, matrix, size.tolist(), borderValue=(MID_GREY,) * 4) for x in in_fours(image)])


@TRANSFORMS.register_module()
class CropAroundObject(BaseTransform):
    """A patch of the image, resized to fit `size` x `size` and perhaps turned and mirrored.

    Args:
        size: By default it is 256, or with `--data` what the objects need.
        zoom: The range of the magnification. The patch is the square that fills the crop at it. With more than two
            numbers, the range between each pair of neighbours has an equal share of the crops.
        patch: In place of `zoom`, ranges of the patch's width and of its height, in pixels at the model's scale. The
            patch keeps its shape, and grey fills the rest of the crop.
        object_share: The share of patches that hold a chosen object. The others lie anywhere, so most are background.
        whole_share: The share of crops that are the whole image, in place of a patch.
        rotate: The share of patches that are turned by a random angle. Oriented boxes turn with them, and upright ones
            grow to the bounds of their turned corners.
        least_visible: An object with less of its area in the patch becomes an ignored region, not background.
        mosaic_share: The share of samples that are four crops of about half the size, which hold more objects for their
            pixels. It is for crops by `zoom`, and not for a `patch` or a whole image. Where `LabelledImages` can load
            other images cheaply, each crop is from another; otherwise all four are from this one.
    """

    def __init__(
        self,
        size: int | None = None,
        zoom: Sequence[float] = (0.74, 1.35),
        patch: tuple[Range, Range] | None = None,
        object_share: float = 0.85,
        whole_share: float = 0,
        flip: float = 0.5,
        least_visible: float = 0.35,
        mosaic_share: float = 0,
        rotate: float = 0,
    ) -> None:
        self.size = size or CROP_SIZE
        self.log_zoom = np.log(zoom)
        self._quantiles = np.linspace(0, 1, len(zoom))
        self.patch = None if patch is None else np.array(patch, float)
        if self.patch is not None and (self.patch.shape != (2, 2) or self.patch.min() < 1):
            raise ValueError(f"patch should be ((least width, most width), (least height, most height)), not {patch}")
        self.object_share = object_share
        self.whole_share = whole_share
        self.flip = flip
        self.rotate = rotate
        self.least_visible = least_visible
        self.mosaic_share = mosaic_share if patch is None else 0

    def _shape(self, size: np.ndarray, whole_image: np.ndarray | None) -> tuple[float, np.ndarray]:
        """Give the zoom, and the width and height that the patch takes up in the crop."""
        if whole_image is not None:
            sides = whole_image
        elif self.patch is not None:
            sides = np.array([np.random.uniform(*lengths) for lengths in self.patch])
        else:
            return np.exp(np.interp(np.random.random(), self._quantiles, self.log_zoom)), size
        zoom = (size / sides).min()
        return zoom, (sides * zoom).round().clip(min=1).astype(int)

    def _origin(self, results: dict, objects: Instances, extent: np.ndarray, filled: np.ndarray) -> np.ndarray:
        """Choose the patch's top left corner in the zoomed image, whose width and height are `extent`."""
        low = np.minimum(extent - filled, 0)
        high = np.maximum(extent - filled, 0)
        weights = results["class_weights"][objects.labels] if "class_weights" in results else 1.0
        chances = weights * ~objects.ignored
        if chances.any() and np.random.random() < self.object_share:
            box = objects.boxes[np.random.choice(len(objects), p=chances / chances.sum())]
            low, high = np.clip([box[2:] - filled, box[:2]], low, high)
        return low + (high - low) * np.random.random(2)

    def _crop(self, results: dict, crop: np.ndarray, is_whole: bool) -> Instances:
        """Draw a patch into `crop`, and give the objects that show in it."""
        image = np.atleast_3d(results["img"])
        extent = np.array(image.shape[1::-1])
        zoom, filled = self._shape(np.array(crop.shape[1::-1]), extent if is_whole else None)
        if not is_whole:
            zoom *= results.get("later_zoom", 1)
        objects = sample_objects(results).scaled(zoom)
        linear = zoom * np.eye(2)
        shifts = np.zeros(2)
        extent = extent * zoom
        if self.rotate and not is_whole and np.random.random() < self.rotate:
            turn = cv2.getRotationMatrix2D((0, 0), np.random.uniform(0, 360), 1)[:, :2].astype(float)
            corners = _UNIT_SQUARE * extent @ turn.T
            linear = zoom * turn
            shifts = -corners.min(0)
            extent = np.ptp(corners, axis=0)
            objects = objects.transformed(np.column_stack([turn, shifts]))
        origin = self._origin(results, objects, extent, filled)
        objects = objects.moved(-origin)
        shifts -= origin
        if np.random.random() < self.flip:
            objects = objects.mirrored(filled[0])
            linear[0] *= -1
            shifts[0] = filled[0] - shifts[0]
        crop[: filled[1], : filled[0]] = _warped(image, linear, shifts, filled)

        inside = objects.clipped(filled)
        visible = inside.areas / objects.areas
        unclear = (visible < self.least_visible) | (is_whole & (objects.sizes.max(1) < LEAST_SIDE))
        return replace(inside, ignored=objects.ignored | unclear)[visible > 0]

    def _spans(self, is_mosaic: bool) -> list[tuple[int, int]]:
        """Choose where each crop begins and ends along one side of the sample."""
        if not is_mosaic:
            return [(0, self.size)]
        shift = min(SEAM_SHIFT, self.size // 8)
        return list(pairwise((0, self.size // 2 + np.random.randint(-shift, shift + 1), self.size)))

    def transform(self, results: dict) -> dict:
        image = np.atleast_3d(results["img"])
        sample = np.full((self.size, self.size, image.shape[2]), MID_GREY, image.dtype)
        is_whole = self.whole_share > 0 and np.random.random() < self.whole_share
        is_mosaic = not is_whole and self.mosaic_share > 0 and np.random.random() < self.mosaic_share
        load_another = results.pop("load_another", lambda: results)
        parts: list[Instances] = []
        for (left, right), (top, bottom) in product(self._spans(is_mosaic), self._spans(is_mosaic)):
            source = load_another() if parts else results
            objects = self._crop(source, sample[top:bottom, left:right], is_whole)
            parts.append(objects.moved((left, top)))
        objects = Instances.concatenate(parts)
        shape = self.size, self.size
        return results | dict(
            img=sample,
            img_shape=shape,
            gt_bboxes=_boxes_like(results["gt_bboxes"], objects),
            gt_bboxes_labels=objects.labels,
            gt_ignore_flags=objects.ignored,
        )
