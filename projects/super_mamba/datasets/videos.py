"""Reading a video's frames, and writing drawn ones, with OpenCV's FFmpeg."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from ..errors import InputError
from ..files import partial_path

VIDEO_SUFFIXES = frozenset({".avi", ".m4v", ".mkv", ".mov", ".mp4", ".webm"})
# FFmpeg goes by a file's content, and would follow a playlist under a video's name to other files or hosts.
_CONTAINERS = re.compile(rb"....(ftyp|moov|mdat|wide|free)|RIFF....AVI |\x1a\x45\xdf\xa3", re.DOTALL)
_LEAST_SHARE = 0.95  # of the length that a header gives, which can be an estimate, or that of the sound
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # what goes wrong is reported once, as an InputError


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.name.startswith(".") and path.is_file()


class Video:
    """Iterate once for the frames, as RGB. A video that ends early raises an InputError after its last good frame."""

    def __init__(self, path: Path) -> None:
        try:
            with path.open("rb") as file:
                start = file.read(12)
        except OSError as error:
            raise InputError(f"{path} cannot be read as a video: {error.strerror}.") from error
        if not _CONTAINERS.match(start):
            raise InputError(f"{path} cannot be read as a video: it is not MP4, MOV, AVI, MKV or WebM.")
        level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
        self.path, self._capture = path, cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
        cv2.utils.logging.setLogLevel(level)
        if not self._capture.isOpened():
            raise InputError(f"{path} cannot be read as a video: it is damaged or cut off, or its codec is unknown.")
        self.rate = self._capture.get(cv2.CAP_PROP_FPS)
        self.length = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)  # 0 if the header does not say

    def __iter__(self) -> Iterator[np.ndarray]:
        count, reached = 0, 0.0
        while (frame := self._capture.read()[1]) is not None:
            count += 1
            # Where the frame rate varies, fewer frames fill the time.
            reached = max(count, self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000 * self.rate + 1)
            yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)
        if not count or reached + 1 < _LEAST_SHARE * self.length:
            raise InputError(f"{self.path} is damaged or cut off: {count} of its {self.length} frames could be read.")


@contextmanager
def writing_video(path: Path, rate: float, width: int, height: int) -> Iterator[Callable[[np.ndarray], None]]:
    """Gives a function that adds an RGB frame. The MP4 file takes the place of `path` once it is whole."""
    size = width + width % 2, height + height % 2  # the codec would drop an odd last row or column

    def add(frame: np.ndarray) -> None:
        even = cv2.copyMakeBorder(frame, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        writer.write(cv2.cvtColor(even, cv2.COLOR_RGB2BGR))

    with partial_path(path) as partial:
        writer = cv2.VideoWriter(str(partial.absolute()), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), rate, size)
        if not writer.isOpened():
            raise InputError(f"{path} cannot be written as a video of {width}x{height} at {rate:g} frames a second.")
        try:
            yield add
        finally:
            writer.release()
