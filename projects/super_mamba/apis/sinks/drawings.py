"""Each image and video with its boxes drawn."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ...errors import InputError
from ...files import naming_when_full, scratch_beside
from ...inference.predictor import Result
from ...media.frames import Position
from ...media.video_writer import VideoWriter
from ...outputs import OutputFolder, create_partial, first_unused, numbered
from ...threads import background_jobs
from ...visualization.boxes import detection_marks, draw_view
from ...visualization.saving import DrawingPaths, save_picture
from ...visualization.trails import Trails
from .base import Job, Sink


@contextmanager
def _writing_video(out: OutputFolder, path: Path, position: Position) -> Iterator[VideoWriter]:
    """Give a writer for `path`. If the run is stopped, what has been drawn is kept under a name of its own."""
    with scratch_beside(path) as scratch:
        try:
            with closing(VideoWriter(scratch, position.rate, position.pixel_aspect)) as writer:
                yield writer
        except KeyboardInterrupt:
            if scratch.exists():
                out.publish(scratch, first_unused(numbered(path, "partial")))
            raise
        out.publish(scratch, path)


@contextmanager
def _recording_video(out: OutputFolder, path: Path, position: Position) -> Iterator[VideoWriter]:
    """Give a writer for a live source, which cannot be drawn again. So however the run fails, a partial file stays."""
    partial_path, file = create_partial(path)
    file.close()
    try:
        with naming_when_full(partial_path), closing(VideoWriter(partial_path, position.rate, is_live=True)) as writer:
            yield writer
    except BaseException:
        if not partial_path.stat().st_size:
            partial_path.unlink()
        raise
    out.publish(partial_path, path)


class DrawingSink(Sink):
    """Draws in another thread, while the network takes the next frame. `partners` are files not to overwrite.

    With `hits_only`, it draws only the frames that have detections, and those of a video as single pictures.
    """

    def __init__(self, job: Job, partners: Sequence[Path], hits_only: bool = False) -> None:
        super().__init__(job)
        self._hits_only = hits_only
        self._source = -1
        self._trails = Trails()
        self._paths = DrawingPaths(job.files, job.out, partners)
        self._video: VideoWriter | None = None
        self._stack = ExitStack()
        self._open_video = self._stack.enter_context(ExitStack())
        self._start_job = self._stack.enter_context(background_jobs())

    def _picture(self, result: Result) -> Image.Image:
        view = result.frame.view
        image = view.picture()
        if result.detections.track_ids is not None:
            self._trails.draw(image, image.shape[1] / view.width, result.detections, result.open_ids)
        return draw_view(view, detection_marks(result.detections, self.job.profile.classes), image)

    def _hits_folder(self, result: Result) -> Path:
        return self.job.out.path / f"{self.job.names[result.source]}.hits"

    def _remove_earlier_hits(self, result: Result) -> None:
        """An earlier run's picture would pass for a hit of this one."""
        is_video = result.frame.position is not None
        paths = self._hits_folder(result).glob("*.jpg") if is_video else [self._paths.usual(result.source)]
        for path in filter(self.job.out.wrote, paths):
            path.unlink()

    def _draw(self, result: Result) -> None:
        view, position, _ = result.frame
        is_first = result.source != self._source
        if is_first:
            self._open_video.close()
            if self.job.sequences[result.source] != self.job.sequences[self._source]:
                self._trails = Trails()
            self._source = result.source
        if self._hits_only and is_first:
            self._remove_earlier_hits(result)
        if self._hits_only and not len(result.detections):
            return
        picture = self._picture(result)
        if position is None:
            save_picture(picture, self._paths.claim(result.source), self.job.out)
            return
        if self._hits_only:
            save_picture(picture, self._hits_folder(result) / f"{position.number:06d}.jpg", self.job.out)
            return
        try:
            if is_first:
                path = self._paths.claim(result.source, is_video=True)
                opening = _recording_video if position.is_live else _writing_video
                self._video = self._open_video.enter_context(opening(self.job.out, path, position))
            if self._video:
                time = position.number / position.rate if position.time is None else position.time
                self._video.add(np.asarray(picture), time)
        except InputError as error:  # its boxes are still worth having
            self.job.failures.append(f"{view.raster.name} cannot be drawn: {error}")
            self._open_video.__exit__(type(error), error, None)
            self._video = None

    def add(self, result: Result) -> None:
        self._start_job(partial(self._draw, result))

    def __exit__(self, *error: Any) -> None:
        self._stack.__exit__(*error)
        self.job.notes += self._paths.notes()
