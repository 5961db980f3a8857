"""Auditing a dataset: likely errors in its labels, and near-duplicate images in different splits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..console import tracked
from ..datasets.profile import DataProfile, check_images, load_split, require_bands, require_known_classes
from ..errors import InputError
from ..evaluation.label_errors import KINDS, LEAST_SUSPICION, Finding, compare, trust
from ..evaluation.truth import ground_truth
from ..inference.predictor import Predictor
from ..labels.scenes import SPLITS, Scene, Split
from ..labels.table import as_text, csv_bytes
from ..media.frames import read_image
from ..media.similarity import near_duplicates, signatures, similarities
from ..outputs import OutputFolder
from ..structures import Instances
from ..visualization.contact_sheet import SHEET_LENGTH, Tile, contact_sheet, crop_around
from ..visualization.saving import save_picture


@dataclass
class Audit:
    entries: list[dict]  # those of audit.json
    duplicates: list[list]  # the rows of duplicates.csv
    notes: list[str]
    failures: list[str]

    def counts(self) -> dict[str, int]:
        return dict.fromkeys(KINDS, 0) | Counter(entry["kind"] for entry in self.entries)


class _Image(NamedTuple):
    split: str
    scene: Scene


def _splits(data: Path, profile: DataProfile, model: str) -> list[Split]:
    names = [name for name in SPLITS if (data / f"{name}.json").is_file()] or ["train"]
    splits = [load_split(data, name) for name in names]
    for split in splits:
        require_known_classes(split, profile.classes, model)
        require_bands(split, check_images(split, profile.preprocessing.bands), profile.preprocessing)
    return splits


def _shape(objects: Instances, index: int, classes: Sequence[str], prefix: str = "") -> dict:
    one = objects[index : index + 1]
    shape = dict(category_name=classes[one.labels[0]], bbox=one.coco_boxes[0].round(2).tolist())
    if one.is_oriented:
        shape["polygon"] = one.quads.ravel().round(2).tolist()
    return {prefix + key: value for key, value in shape.items()}


def _entry(image: _Image, finding: Finding, truth: Instances, detections: Instances, classes: Sequence[str]) -> dict:
    """`bbox` is the label's, or that of a missing object. What the model sees in a label's place is suggested."""
    scene = image.scene
    entry = dict(
        file_name=scene.file_name, split=image.split, image_id=scene.id, kind=finding.kind, score=finding.suspicion
    )
    if finding.label is not None:
        entry |= _shape(truth, finding.label, classes)
    if finding.detection is not None:
        entry |= _shape(detections, finding.detection, classes, "" if finding.label is None else "suggested_")
    return entry


def _label_errors(
    predictor: Predictor, profile: DataProfile, images: list[_Image], failures: list[str]
) -> list[tuple[dict, Scene]]:
    """Give the entries, worst first, each with its scene."""
    classes = profile.classes
    sources = (read_image(scene.path, scene.partner, profile.preprocessing) for _, scene in images)
    results = predictor.run(sources, lambda error: failures.append(str(error)))
    found = []
    labels = [np.empty(0, int)]
    supports = [np.empty(0)]
    for _, result in zip(tracked(images, "Auditing"), results, strict=False):
        image = images[result.source]
        detections = result.detections
        if not any(box.polygons for box in image.scene.boxes):
            detections = detections.with_shapes(detections.boxes)
        truth = ground_truth([image.scene], classes, detections.is_oriented)
        findings, support = compare(truth, detections)
        found += [(_entry(image, finding, truth, detections, classes), image.scene) for finding in findings]
        labels.append(truth.labels[~truth.ignored])
        supports.append(support[~truth.ignored])
    trusts = dict(
        zip(classes, trust(np.concatenate(labels), np.concatenate(supports), len(classes)).tolist(), strict=True)
    )
    for entry, _ in found:
        entry["score"] = round(
            entry["score"] * (trusts[entry["category_name"]] if entry["kind"] == "spurious" else 1), 4
        )
    return sorted((pair for pair in found if pair[0]["score"] >= LEAST_SUSPICION), key=lambda pair: -pair[0]["score"])


def _write_sheets(found: list[tuple[dict, Scene]], profile: DataProfile, out: OutputFolder) -> None:
    """Draw the worst entries of each kind, under their places in audit.json."""
    for kind in KINDS:
        own = [(rank, entry, scene) for rank, (entry, scene) in enumerate(found, 1) if entry["kind"] == kind]
        tiles = []
        for _, shown in groupby(sorted(own[:SHEET_LENGTH], key=lambda x: x[2].path), lambda x: x[2].path):
            view = None
            for rank, entry, scene in shown:
                view = view or profile.preprocessing.open(scene.path, scene.partner)
                boxes = [np.array(entry[key]) for key in ("bbox", "suggested_bbox") if key in entry]
                name = entry["category_name"] + f" > {entry.get('suggested_category_name')}" * (kind == "wrong_class")
                tiles.append(Tile(rank, name, scene.path.name, crop_around(view, *boxes)))
        path = out.path / f"{kind}.jpg"
        if tiles:
            save_picture(contact_sheet(tiles), path, out)
        elif out.wrote(path):
            path.unlink()


def _duplicates(images: list[_Image]) -> list[list]:
    """Give a row for each image and its nearest duplicate in an earlier split, most alike first."""
    _, sides = np.unique([image.split for image in images], return_inverse=True)
    if not sides.any():
        return []
    vectors = signatures([image.scene.path for image in images])
    pairs = np.unique(np.sort(near_duplicates(vectors, sides))[:, ::-1], axis=0)
    rows: dict[int, list] = {}
    for similarity, (later, earlier) in sorted(
        zip(similarities(vectors, pairs).tolist(), pairs.tolist(), strict=True), reverse=True
    ):
        names = [x for index in (later, earlier) for x in (images[index].split, as_text(images[index].scene.file_name))]
        rows.setdefault(later, [*names, round(similarity, 3)])
    return list(rows.values())


def audit(predictor: Predictor, profile: DataProfile, model: str, data: Path, folder: Path) -> Audit:
    """Audit all splits in `data`, and write the results into `folder`. `predictor` must report weak boxes."""
    splits = _splits(data, profile, model)
    by_split = [[_Image(split.path.stem, scene) for scene in split.scenes] for split in splits]
    labelled = [image for own in by_split if any(x.scene.boxes for x in own) for image in own]
    if not labelled:
        raise InputError(f"{data} has no labelled objects to audit.")
    notes = [
        f"{x.path} has no labels, so only its images are compared."
        for x in splits
        if not any(y.boxes for y in x.scenes)
    ]
    failures: list[str] = []
    found = _label_errors(predictor, profile, labelled, failures)
    duplicates = _duplicates([image for own in by_split for image in own])
    out = OutputFolder(folder)
    out.write_json("audit.json", [entry for entry, _ in found])
    header = ["split", "file_name", "other_split", "other_file_name", "similarity"]
    out.write_bytes("duplicates.csv", csv_bytes([header, *duplicates]))
    _write_sheets(found, profile, out)
    return Audit([entry for entry, _ in found], duplicates, notes, failures)
