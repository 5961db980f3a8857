"""Running a detector over files, into predictions.json and pictures."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mmengine.structures import InstanceData

from ..console import tracked
from ..datasets.images import read_image
from ..errors import InputError
from ..files import relative_names, write_json
from ..visualization.boxes import draw_detections, picture_paths, save_picture
from .detector import Detector, image_files


class Outcome(NamedTuple):
    images: int
    records: list[dict]
    failures: list[str]  # a message for each file that could not be read


def _records(file_name: str, found: InstanceData, detector: Detector) -> list[dict]:
    rows = zip(found.bboxes.tolist(), found.labels.tolist(), found.scores.tolist(), strict=True)
    return [
        dict(
            file_name=file_name,
            category_id=detector.category_ids[label],
            category_name=detector.classes[label],
            bbox=[round(value, 2) for value in (left, top, right - left, bottom - top)],
            score=round(score, 5),
        )
        for (left, top, right, bottom), label, score in rows
    ]


def predict_files(detector: Detector, sources: Sequence[str], folder: Path, draw: bool) -> Outcome:
    """An unreadable file does not stop the others."""
    files = list({file.resolve(): file for source in sources for file in image_files(source, folder)}.values())
    pictures = picture_paths(files, folder) if draw else []
    folder.mkdir(parents=True, exist_ok=True)
    names, records, failures = relative_names(files), [], []
    for index, file in enumerate(tracked(files, "Detecting")):
        try:
            found = detector(file)[0].pred_instances
        except InputError as error:
            failures.append(str(error))
            continue
        records += _records(names[index].as_posix(), found, detector)
        if draw:
            save_picture(draw_detections(read_image(file, 3), found, detector.classes), pictures[index])
    write_json(folder / "predictions.json", records)
    return Outcome(len(files) - len(failures), records, failures)
