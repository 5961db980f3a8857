"""Running a detector over files, into predictions.json, pictures, videos and GeoJSON."""

import logging
import operator
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import astuple, dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
from mmengine.dist import barrier, gather_object, get_dist_info, is_main_process

from ..console import progress
from ..errors import InputError
from ..evaluation.results import to_records
from ..evaluation.tables import Detections
from ..files import absolute, relative_names, scratch_beside
from ..media.frames import Frame, Position, read_frames
from ..media.georeference import read_georeference
from ..media.preprocessing import Preprocessing
from ..media.sources import Input, InputSearch
from ..media.video_writer import VideoWriter
from ..outputs import OutputFolder, first_unused, numbered
from ..threads import ahead, behind
from ..visualization.boxes import detection_marks, draw_view
from ..visualization.saving import DrawingPaths, save_picture
from .detector import Detector
from .geojson import write_geojson
from .prediction_file import PartialPredictions, publish_predictions

logger = logging.getLogger("super_mamba")


@dataclass
class Outcome:
    images: int = 0  # a video's frames each count
    objects: int = 0
    failures: list[str] = field(default_factory=list)  # a message for each file that could not be done to its end
    notes: list[str] = field(default_factory=list)
    parts: list[Path] = field(default_factory=list)  # each process's entries, until they are joined

    def __add__(self, other: "Outcome") -> "Outcome":
        return Outcome(*map(operator.add, astuple(self), astuple(other)))


def _read(inputs: Sequence[Input], preprocessing: Preprocessing) -> Iterator[tuple[int, Frame | InputError]]:
    """Yield this process's frames, each after its input's index. If a file fails, yield the error and go on."""
    rank, count = get_dist_info()
    for index, source in list(enumerate(inputs))[rank::count]:
        try:
            for frame in read_frames(source, preprocessing):
                yield index, frame
        except InputError as error:
            yield index, error


@contextmanager
def _writing_video(out: OutputFolder, path: Path, position: Position) -> Iterator[VideoWriter]:
    """If the run is stopped, what has been drawn is kept under a name of its own."""
    with scratch_beside(path) as scratch:
        try:
            with closing(VideoWriter(scratch, position.rate, position.pixel_aspect)) as writer:
                yield writer
        except KeyboardInterrupt:
            if scratch.exists():
                out.publish(scratch, first_unused(numbered(path, "partial")))
            raise
        out.publish(scratch, path)


class _Outputs:
    """Where each frame's results go. Drawing happens in another thread, while the network takes the next frame."""

    def __init__(self, detector: Detector, out: OutputFolder, drawings: DrawingPaths | None, stack: ExitStack) -> None:
        self.detector = detector
        self.out = out
        self.outcome = Outcome()
        self.predictions = stack.enter_context(closing(PartialPredictions(out.path)))
        self._drawings = drawings
        self._open_video = stack.enter_context(ExitStack())
        self._video: VideoWriter | None = None
        self._later = stack.enter_context(behind())

    def _draw(self, drawings: DrawingPaths, index: int, frame: Frame, found: Detections) -> None:
        picture = draw_view(frame.view, detection_marks(found, self.detector.classes))
        position = frame.position
        if position is None or position.number == 0:
            self._open_video.close()
        if position is None:
            save_picture(picture, drawings.claim(index), self.out)
            return
        try:
            if position.number == 0:
                path = drawings.claim(index, is_video=True)
                self._video = self._open_video.enter_context(_writing_video(self.out, path, position))
            if self._video:
                time = position.number / position.rate if position.time is None else position.time
                self._video.add(np.asarray(picture), time)
        except InputError as error:  # its boxes are still worth having
            self.outcome.failures.append(f"{frame.view.raster.name} cannot be drawn: {error}")
            self._open_video.__exit__(type(error), error, None)
            self._video = None

    def _write_geojson(self, frame: Frame, name: str, corners: np.ndarray, records: list[dict]) -> None:
        raster = frame.view.raster
        try:
            if place := read_georeference(Path(raster.name)):
                with self.out.writing(self.out.path / f"{name}.geojson") as scratch:
                    write_geojson(scratch, raster, place, corners, records)
        except InputError as error:
            self.outcome.notes.append(str(error))

    def add(self, index: int, frame: Frame, rows: np.ndarray, name: str) -> None:
        found = Detections(np.zeros(len(rows), int), rows[:, 5].astype(int), rows[:, :4], rows[:, 4])
        image = dict(file_name=name, **(frame.position.facts() if frame.position else {}))
        records = to_records(found, [image], self.detector.classes, self.detector.category_ids)
        self.predictions.add(records)
        self.outcome.images += 1
        self.outcome.objects += len(records)
        if frame.position is None:
            self._write_geojson(frame, name, rows[:, :4], records)
        if self._drawings:
            self._later(partial(self._draw, self._drawings, index, frame, found))


def _distinct(inputs: list[Input], search: InputSearch) -> list[Input]:
    """Take each file once, however many sources or links lead to it."""
    firsts: dict[Path, Input] = {}
    for source in inputs:
        path = Path(str(source.content))
        first = Path(str(firsts.setdefault(path.resolve(), source).content))
        if absolute(first) != absolute(path):
            search.skipped[path] = "the same file as another source"
    for source in firsts.values():  # a file may be given by name as well as be passed over in its folder
        search.skipped.pop(Path(str(source.content)), None)
    return list(firsts.values())


def _detect_all(inputs: Sequence[Input], names: Sequence[str], outputs: _Outputs) -> None:
    with progress() as report:

        def report_share(index: int, position: Position | None, share: float) -> None:
            if position:
                share = (position.number + share) / max(position.length, position.number + 1)
            report((index + share) / len(inputs), f"Detecting {index + 1}/{len(inputs)}")

        failed = None
        for index, frame in ahead(_read(inputs, outputs.detector.preprocessing)):
            if index == failed:
                continue
            try:
                if isinstance(frame, InputError):
                    raise frame
                rows = outputs.detector.rows(frame.view, partial(report_share, index, frame.position))
            except InputError as error:
                outputs.outcome.failures.append(str(error))
                failed = index
            else:
                outputs.add(index, frame, rows, names[index])


def predict_files(
    detector: Detector, sources: Sequence[str], folder: Path, draw: bool, infrared: str | None = None
) -> Outcome:
    """An unreadable file does not stop the others. Of several processes, the first gives the outcome of all."""
    search = InputSearch(folder)
    inputs = _distinct(search.find(sources, infrared), search)
    files, partners = ([x for x in column if isinstance(x, Path)] for column in zip(*inputs, strict=True))
    names = [name.as_posix() for name in relative_names(files)]
    out = OutputFolder(folder)
    drawings = DrawingPaths(files, out, partners) if draw else None
    barrier()  # no process may find another's pictures among the sources
    for line in search.skipped.summary() if is_main_process() else ():
        logger.warning(line)

    stack = ExitStack()
    outputs = _Outputs(detector, out, drawings, stack)
    try:
        with stack:
            _detect_all(inputs, names, outputs)
        outputs.outcome.parts += filter(None, [outputs.predictions.path])
        outputs.outcome.notes += drawings.notes() if drawings else []
        outcome = sum(gather_object(outputs.outcome) or [], Outcome())
        if outcome.images or (is_main_process() and not outcome.failures):
            outcome.notes += publish_predictions(out, outcome.parts, names, is_whole=not outcome.failures)
            out.write_list("skipped.txt", search.skipped.lines())
    except BaseException:
        if outputs.predictions.path and outputs.predictions.path.exists():
            logger.warning(f"The boxes found so far are in {outputs.predictions.path}.")
        raise
    barrier()
    return outcome
