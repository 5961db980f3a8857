"""Running a detector over files, into predictions.json, pictures, videos and GeoJSON."""

import operator
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import astuple, dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from mmengine.dist import barrier, gather_object, get_dist_info

from ..console import progress
from ..datasets.preprocessing import Preprocessing
from ..datasets.sources import Frame, Input, find_inputs, frames
from ..datasets.videos import writing_video
from ..engine.distributed import writing_shared_list
from ..errors import InputError
from ..evaluation.tables import Detections, to_records
from ..files import relative_names
from ..threads import ahead, behind
from ..visualization.boxes import detection_marks, draw_view, picture_paths, save_picture
from .detector import Detector
from .geojson import write_geojson


@dataclass
class Outcome:
    images: int = 0  # a video's frames each count
    objects: int = 0
    failures: list[str] = field(default_factory=list)  # a message for each file that could not be done to its end
    notes: list[str] = field(default_factory=list)

    def __add__(self, other: "Outcome") -> "Outcome":
        return Outcome(*map(operator.add, astuple(self), astuple(other)))


def _read(inputs: Sequence[Input], preprocessing: Preprocessing) -> Iterator[tuple[int, Frame | InputError]]:
    """This process's frames, each after its input's index. An error takes the place of the rest of its input only."""
    rank, count = get_dist_info()
    for index, each in list(enumerate(inputs))[rank::count]:
        try:
            for frame in frames(each, preprocessing):
                yield index, frame
        except InputError as error:
            yield index, error


class _Outputs:
    """Where each frame's results go. Drawing happens in another thread, while the network takes the next frame."""

    def __init__(self, detector: Detector, folder: Path, stack: ExitStack) -> None:
        self.detector, self.folder, self.outcome = detector, folder, Outcome()
        self._add_records = stack.enter_context(writing_shared_list(folder / "predictions.json"))
        self._open_video = stack.enter_context(ExitStack())
        self._later = stack.enter_context(behind())

    def _draw(self, frame: Frame, found: Detections, path: Path) -> None:
        picture = draw_view(frame.view, detection_marks(found, self.detector.classes))
        if not frame.video:
            return save_picture(picture, path)
        if frame.number == 0:
            self._open_video.close()
            try:
                self._add_frame = self._open_video.enter_context(writing_video(path, frame.video.rate, *picture.size))
            except InputError as error:  # its boxes are still worth having
                self.outcome.failures.append(str(error))
                self._add_frame = lambda _: None
        self._add_frame(np.asarray(picture))

    def add(self, index: int, frame: Frame, rows: np.ndarray, name: str, drawn: Path | None) -> None:
        found = Detections(np.zeros(len(rows), int), rows[:, 5].astype(int), rows[:, :4], rows[:, 4])
        records = to_records(found, [name], self.detector.classes, self.detector.category_ids)
        self._add_records(index, [dict(each, frame=frame.number) for each in records] if frame.video else records)
        self.outcome.images += 1
        self.outcome.objects += len(records)
        if frame.view.raster.is_geotiff:
            try:
                write_geojson(self.folder / f"{name}.geojson", frame.view.raster, rows[:, :4], records)
            except InputError as error:
                self.outcome.notes.append(str(error))
        if drawn:
            self._later(partial(self._draw, frame, found, drawn))


def predict_files(
    detector: Detector, sources: Sequence[str], folder: Path, draw: bool, infrared: str | None = None
) -> Outcome:
    """An unreadable file does not stop the others. Of several processes, the first gives the outcome of all."""
    inputs = list({os.path.realpath(str(x.content)): x for x in find_inputs(sources, infrared, [folder])}.values())
    files, partners = ([x for x in column if isinstance(x, Path)] for column in zip(*inputs, strict=True))
    names = [name.as_posix() for name in relative_names(files)]
    drawn = picture_paths(files, folder, partners) if draw else [None] * len(files)
    barrier()  # no process may find another's pictures among the sources
    with ExitStack() as stack:
        report, outputs = stack.enter_context(progress()), _Outputs(detector, folder, stack)

        def report_share(index: int, frame: Frame, share: float) -> None:
            length = max(frame.video.length, frame.number + 1) if frame.video else 1
            report((index + (frame.number + share) / length) / len(inputs), f"Detecting {index + 1}/{len(inputs)}")

        failed = None
        for index, frame in ahead(_read(inputs, detector.preprocessing)):
            if index == failed:
                continue
            try:
                if isinstance(frame, InputError):
                    raise frame
                rows = detector.rows(frame.view, partial(report_share, index, frame))
            except InputError as error:
                outputs.outcome.failures.append(str(error))
                failed = index
            else:
                outputs.add(index, frame, rows, names[index], drawn[index])
    return sum(gather_object(outputs.outcome) or [], Outcome())
