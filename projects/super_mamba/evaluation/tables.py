"""Labels and detections as columns of arrays, and detections to and from files."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, Self
from urllib.parse import quote

import numpy as np

from ..datasets.labels import Scene, Split, class_name, parse_bbox, read_json
from ..errors import InputError
from ..files import replacing


class Truth(NamedTuple):
    images: np.ndarray  # indices into the split's scenes
    labels: np.ndarray
    corners: np.ndarray
    areas: np.ndarray
    ignored: np.ndarray
    difficult: np.ndarray

    @classmethod
    def of(cls, scenes: Sequence[Scene], classes: Sequence[str]) -> Self:
        labels: dict[str | None, int] = {name: label for label, name in enumerate(classes)}
        rows = [
            (image, labels[box.name], *box.corners, box.area or 0, box.ignored, box.difficult)
            for image, scene in enumerate(scenes)
            for box in scene.boxes
        ]
        table = np.array(rows, np.float64).reshape(-1, 9)
        areas = np.where(table[:, 6] > 0, table[:, 6], (table[:, 4:6] - table[:, 2:4]).round(9).prod(1))
        return cls(
            table[:, 0].astype(np.int64),
            table[:, 1].astype(np.int64),
            table[:, 2:6],
            areas,
            table[:, 7] > 0,
            table[:, 8] > 0,
        )


class Detections(NamedTuple):
    images: np.ndarray
    labels: np.ndarray
    corners: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, rows: Any) -> Self:
        """Each row is an image's index, a label, four corners and a score."""
        table = np.array(rows, np.float64).reshape(-1, 7)
        return cls(table[:, 0].astype(np.int64), table[:, 1].astype(np.int64), table[:, 2:6], table[:, 6])

    def take(self, chosen: np.ndarray) -> "Detections":
        return Detections(*(column[chosen] for column in self))


def to_records(
    found: Detections, file_names: Sequence[str], classes: Sequence[str], category_ids: Sequence
) -> list[dict]:
    """The entries of predictions.json."""
    bboxes = np.column_stack([found.corners[:, :2], found.corners[:, 2:] - found.corners[:, :2]]).round(2)
    columns = found.images, found.labels, bboxes, found.scores.round(5)
    return [
        dict(
            file_name=file_names[image],
            category_id=category_ids[label],
            category_name=classes[label],
            bbox=bbox,
            score=score,
        )
        for image, label, bbox, score in zip(*(column.tolist() for column in columns), strict=True)
    ]


class _ImageFinder:
    def __init__(self, split: Split) -> None:
        self.split, self.by_name = split, defaultdict(list)
        self.known: dict[tuple, int | None] = {("id", str(scene.id)): index for index, scene in enumerate(split.scenes)}
        for index, scene in enumerate(split.scenes):
            self.by_name[scene.path.name].append(index)

    def _by_path(self, text: str) -> int | None:
        """The image of that name, or among several, the one whose folders agree furthest."""
        parts = PurePosixPath(text.replace("\\", "/")).parts
        candidates = self.by_name.get(parts[-1], []) if parts else []
        for depth in range(2, len(parts) + 1):
            if len(candidates) > 1:
                candidates = [
                    index for index in candidates if self.split.scenes[index].path.parts[-depth:] == parts[-depth:]
                ]
        if len(candidates) > 1:
            raise ValueError(f"{text!r} could be any of {len(candidates)} images in {self.split.path}")
        return next(iter(candidates), None)

    def __call__(self, record: dict) -> int | None:
        key = ("name", record["file_name"]) if "file_name" in record else ("id", str(record["image_id"]))
        if key not in self.known:  # YOLO's tools give a file's stem as its id
            stems = (index for index, scene in enumerate(self.split.scenes) if scene.path.stem == key[1])
            self.known[key] = self._by_path(key[1]) if key[0] == "name" else next(stems, None)
        return self.known[key]


def read_detections(path: Path, split: Split) -> tuple[Detections, list[str]]:
    """From predictions.json or COCO results, with a note of what was left out. Names count before ids."""
    records = read_json(path)
    if isinstance(records, dict) and "annotations" in records:
        records = records["annotations"]
    if not isinstance(records, list):
        raise InputError(f"{path} is not a list of detections.")
    by_name = {name.casefold(): label for label, name in enumerate(split.category_ids)}
    by_name |= {name: label for label, name in enumerate(split.category_ids)}
    by_id = {str(number): label for label, number in enumerate(split.category_ids.values())}
    find_image, rows = _ImageFinder(split), []
    strangers: dict[str, Counter] = {"images": Counter(), "classes": Counter()}
    for number, record in enumerate(records, 1):
        try:
            image, corners, score = find_image(record), parse_bbox(record["bbox"]), float(record["score"])
            named = "category_name" in record
            category = class_name(record["category_name"]) if named else str(record["category_id"])
            if not math.isfinite(score):
                raise ValueError(f"the score is {score}")
        except KeyError as error:
            raise InputError(f"{path}, detection {number}: the key {error} is missing.") from error
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError(f"{path}, detection {number}: {error}.") from error
        label = by_name.get(category, by_name.get(category.casefold())) if named else by_id.get(category)
        if image is None:
            strangers["images"][record.get("file_name", record.get("image_id"))] += 1
        elif label is None:
            strangers["classes"][category] += 1
        else:
            rows.append((image, label, *corners, score))
    notes = [
        f"{counts.total()} predictions are left out, being for {kind} that {split.path.name} does not have, such as "
        f"{counts.most_common(1)[0][0]!r}."
        for kind, counts in strangers.items()
        if counts
    ]
    return Detections.of(rows), notes


def write_dota_submission(found: Detections, split: Split, classes: Sequence[str], folder: Path) -> None:
    """A Task2_<class>.txt for each class, of rows: the image's stem, a score and four corners."""
    for label, name in enumerate(classes):
        images, _, corners, scores = (column.tolist() for column in found.take(found.labels == label))
        with replacing(folder / f"Task2_{quote(name, safe='')}.txt") as file:
            for image, box, score in zip(images, corners, scores, strict=True):
                file.write(
                    f"{split.scenes[image].path.stem} {score:.5f} {' '.join(f'{x:.2f}' for x in box)}\n".encode()
                )
