"""Running a detector over files, into predictions.json and pictures."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..console import tracked
from ..errors import InputError
from ..evaluation.metrics import detection_rows
from ..evaluation.tables import Detections, to_records
from ..files import relative_names, write_json
from ..visualization.boxes import detection_marks, draw_marks, picture_paths, save_picture
from .detector import Detector, image_files


class Outcome(NamedTuple):
    images: int
    records: list[dict]
    failures: list[str]  # a message for each file that could not be read


def predict_files(detector: Detector, sources: Sequence[str], folder: Path, draw: bool) -> Outcome:
    """An unreadable file does not stop the others."""
    files = list({file.resolve(): file for source in sources for file in image_files(source, folder)}.values())
    pictures = picture_paths(files, folder) if draw else []
    folder.mkdir(parents=True, exist_ok=True)
    names, records, failures = [name.as_posix() for name in relative_names(files)], [], []
    for index, file in enumerate(tracked(files, "Detecting")):
        try:
            found = Detections.of(detection_rows(detector(file)[0].pred_instances, index))
        except InputError as error:
            failures.append(str(error))
            continue
        records += to_records(found, names, detector.classes, detector.category_ids)
        if draw:
            image = detector.preprocessing.picture(file)
            save_picture(draw_marks(image, detection_marks(found, detector.classes)), pictures[index])
    write_json(folder / "predictions.json", records)
    return Outcome(len(files) - len(failures), records, failures)
