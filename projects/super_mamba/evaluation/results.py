"""Detections to and from files: predictions.json, COCO results, and DOTA's submission files."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np

from ..errors import InputError
from ..files import absolute
from ..identity import ClassIndex, ImageIndex, class_name
from ..labels.coco_file import id_text, parse_bbox, parse_polygons
from ..labels.outlines import detected_quads
from ..labels.scenes import Box, Split, bounds
from ..labels.text import read_json
from ..outputs import OutputFolder
from ..structures import Instances
from .truth import with_track_ids


def rounded(detections: Instances) -> Instances:
    """Round as predictions.json does, so that the file scores exactly as the detections do."""
    single = detections.shapes.astype(np.float32).astype(np.float64)  # as after a pass through MMDetection's records
    detections = replace(detections.with_shapes(single), scores=detections.scores.round(5))
    if detections.is_oriented:
        return detections.with_shapes(single.round(2))
    boxes = detections.coco_boxes.round(2)
    boxes[:, 2:] += boxes[:, :2]
    return detections.with_shapes(boxes)


def to_records(
    detections: Instances, images: Sequence[dict], classes: Sequence[str], category_ids: Sequence
) -> list[dict]:
    """Make the entries of predictions.json. `images` has the keys that name each image, such as `file_name`."""
    detections = rounded(detections)
    columns = detections.images, detections.labels, detections.coco_boxes.round(2), detections.scores
    records = [
        dict(images[image], category_id=category_ids[label], category_name=classes[label], bbox=bbox, score=score)
        for image, label, bbox, score in zip(*(column.tolist() for column in columns), strict=True)
    ]
    if detections.is_oriented:
        for record, polygon in zip(records, detections.quads.reshape(-1, 8).tolist(), strict=True):
            record["polygon"] = polygon
    if detections.track_ids is not None:
        for record, track_id in zip(records, detections.track_ids.tolist(), strict=True):
            record["track_id"] = track_id
    return records


def category_ids_in(split: Split, classes: Sequence[str]) -> list[int | str]:
    """Give each of a model's classes its id in a label file. A class that the file lacks gets an unused one."""
    index = ClassIndex(classes)
    ids = {index.find(name): number for name, number in reversed(split.category_ids.items())}
    highest = max((int(x) for x in map(id_text, split.category_ids.values()) if x.isdecimal()), default=0)
    return [ids.get(label, highest + 1 + label) for label in range(len(classes))]


class _Record(NamedTuple):
    file_name: str | None
    image_id: str | None
    category: str
    label: int | None
    box: Box
    score: float
    frame: int | None


def _box(entry: dict, oriented: bool) -> Box:
    """Read an entry's upright box, and its polygon if that is wanted or is all it has. `poly` is Ultralytics' name."""
    given = (oriented or "bbox" not in entry) and (entry.get("polygon") or entry.get("poly"))
    if not given:
        polygons = parse_polygons(entry.get("segmentation")) if oriented else None
        return Box(parse_bbox(entry["bbox"]), None, polygons=polygons)
    if not isinstance(given, list):
        raise ValueError(f"the polygon {given!r} is not a list")
    values = [value for point in given for value in point] if isinstance(given[0], list) else given
    if not (polygons := parse_polygons(values)):
        raise ValueError(f"the polygon {given!r} is not three or more corners, as x1, y1, x2, y2 and so on")
    return Box(bounds(values), None, polygons=polygons)


def _parse(path: Path, split: Split, classes: Sequence[str], oriented: bool) -> list[_Record]:
    entries = read_json(path)
    if isinstance(entries, dict) and "annotations" in entries:
        entries = entries["annotations"]
    if not isinstance(entries, list):
        raise InputError(f"{path} is not a list of detections.")
    by_name = ClassIndex(classes)
    by_id = {id_text(number): by_name[name] for name, number in split.category_ids.items()}
    records = []
    for number, entry in enumerate(entries, 1):
        try:
            file_name = str(entry["file_name"]) if entry.get("file_name") else None
            image_id = id_text(entry["image_id"]) if file_name is None or "image_id" in entry else None
            box = _box(entry, oriented)
            box.track_id = None if entry.get("track_id") is None else int(entry["track_id"])
            frame = int(entry["frame"]) if "frame" in entry else None
            score = float(entry["score"])
            if not math.isfinite(score):
                raise ValueError(f"the score is {score}")
            if "category_name" in entry:
                category = class_name(entry["category_name"])
                label = by_name.find(category)
            else:
                category = id_text(entry["category_id"])
                label = by_id.get(category)
        except KeyError as error:
            raise InputError(f"{path}, detection {number}: the key {error} is missing.") from error
        except (AttributeError, OverflowError, TypeError, ValueError) as error:
            raise InputError(f"{path}, detection {number}: {str(error).rstrip('.')}.") from error
        records.append(_Record(file_name, image_id, category, label, box, score, frame))
    return records


def _images_by_name(keys: Collection[tuple[str, str | None]], split: Split, path: Path) -> dict[tuple, int]:
    """Find the image of each pair of a file name and perhaps an id. The id chooses among images that fit the name."""
    by_id = {id_text(scene.id): image for image, scene in enumerate(split.scenes)}
    paths = [absolute(scene.path) for scene in split.scenes] if keys else []
    index = ImageIndex(paths, [scene.file_name for scene in split.scenes])
    candidates = index.candidates({name: None for name, _ in keys})
    namesakes = {name: set(images) for name, images in candidates.items() if len(images) > 1}
    chosen = {
        (name, key): by_id[key]
        for name, key in keys
        if key in by_id and by_id[key] in namesakes.get(name, ()) and key.lstrip("0") != Path(name).stem.lstrip("0")
    }  # an id that only repeats the stem says nothing
    found = index.require_one_each({key[0]: candidates[key[0]] for key in keys if key not in chosen}, path)
    return {key: found[key[0]] for key in keys if key[0] in found} | chosen


def _images_by_id(ids: Collection[str], split: Split, path: Path, notes: list[str]) -> dict[str, int]:
    """Find the image of each id. YOLO's tools give a file's stem as its id, so all of a file's ids may be stems."""
    as_ids = {key: image for image, scene in enumerate(split.scenes) if (key := id_text(scene.id)) in ids}
    as_stems = defaultdict(list)
    for image, scene in enumerate(split.scenes):
        stem = scene.path.stem
        for spelling in {stem, str(int(stem)) if stem.isdecimal() else stem}:
            if spelling in ids:
                as_stems[spelling].append(image)
    differing = [key for key in as_ids if as_stems.get(key, [as_ids[key]]) != [as_ids[key]]]
    if as_stems.keys() <= as_ids.keys():
        if differing and len(as_stems) == len(as_ids):
            notes.append("Each image_id is read as COCO's. If they are the files' stems, give `file_name` instead.")
        return as_ids
    if not as_ids.keys() <= as_stems.keys() and any(map(str.isdecimal, as_stems)):
        raise InputError(
            f"{path}: the image_id {min(as_ids.keys() - as_stems.keys())} fits only an id in {split.path.name}, and "
            f"{min(as_stems.keys() - as_ids.keys())} only a file's stem. Give each detection a file_name."
        )
    for key, images in as_stems.items():
        if len(images) > 1:
            raise InputError(f"{path}: the image_id {key} is the stem of {len(images)} images. Give a file_name.")
    return as_ids | {key: images[0] for key, images in as_stems.items()}


def _video_frames(split: Split) -> dict[tuple[str, int | None], int]:
    """Index the images from videos by their frame, and by each ending of their video's path that no other has."""
    owners = defaultdict(set)
    for sequence in {scene.sequence for scene in split.scenes if scene.sequence}:
        parts = sequence.split("/")
        for start in range(len(parts)):
            owners["/".join(parts[start:])].add(sequence)
    names: dict[str | None, list[str]] = defaultdict(list)
    for name, sequences in owners.items():
        if len(sequences) == 1:
            names[sequences.pop()].append(name)
    return {(name, scene.frame): index for index, scene in enumerate(split.scenes) for name in names[scene.sequence]}


def read_detections(
    path: Path, split: Split, classes: Sequence[str], oriented: bool = False, any_class: bool = False
) -> tuple[Instances, list[str]]:
    """Read predictions.json or COCO results, with notes of what was left out. Names count before ids.

    With `any_class`, every detection is taken to be of the first class.
    """
    records = _parse(path, split, classes, oriented)
    notes: list[str] = []
    keys = dict.fromkeys((record.file_name, record.image_id) for record in records)
    images = _images_by_name([(name, x) for name, x in keys if name], split, path)
    by_id = _images_by_id({x for name, x in keys if x and not name}, split, path, notes)
    images |= {(None, key): image for key, image in by_id.items()}

    video_frames = _video_frames(split)

    kept = []
    kept_images = []
    strangers: dict[str, Counter] = {"images": Counter(), "classes": Counter()}
    for record in records:
        record = record._replace(label=0) if any_class else record
        image = images.get((record.file_name, record.image_id))
        if image is None and (image := video_frames.get((record.file_name or "", record.frame))) is None:
            strangers["images"][record.file_name or record.image_id] += 1
        elif record.label is None:
            strangers["classes"][record.category] += 1
        else:
            kept.append(record)
            kept_images.append(image)
    notes += [
        f"{counts.total()} predictions are left out, being for {kind} that {split.path.name} does not have, such as "
        f"{counts.most_common(1)[0][0]!r}."
        for kind, counts in strangers.items()
        if counts
    ]
    boxes: Any = [record.box.corners for record in kept]
    if oriented:
        boxes, polygon_notes = detected_quads([record.box for record in kept], path)
        notes += polygon_notes
    labels: list = [record.label for record in kept]
    detections = Instances.of(boxes, labels, scores=[record.score for record in kept], images=kept_images)
    return with_track_ids(detections, [record.box for record in kept]), notes


def write_dota_submission(detections: Instances, split: Split, classes: Sequence[str], out: OutputFolder) -> list[str]:
    """Write a file for each class, of rows: a stem, a score and a box. Give any reason not to.

    Oriented boxes go to Task1_<class>.txt as four corners, and upright ones to Task2_<class>.txt.
    """
    stems = [scene.path.stem for scene in split.scenes]
    for stem, count in Counter(stems).items():
        if count > 1:
            return [f"DOTA's submission files are not written: they name images by stem, and {count} are {stem!r}."]
    task = 1 if detections.is_oriented else 2
    for label, name in enumerate(classes):
        own = detections[detections.labels == label]
        boxes = own.quads.reshape(-1, 8) if own.is_oriented else own.boxes
        rows = (
            f"{stems[image]} {score:.5f} {' '.join(f'{x:.2f}' for x in box)}\n"
            for image, box, score in zip(own.images.tolist(), boxes.tolist(), own.scores.tolist(), strict=True)
        )
        out.write_bytes(f"Task{task}_{quote(name, safe='')}.txt", "".join(rows).encode(errors="surrogateescape"))
    return []
