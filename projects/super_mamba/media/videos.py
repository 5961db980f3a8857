"""Reading a video's frames with FFmpeg, through PyAV."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from ..errors import InputError
from .rasters import ArrayRaster, Raster

# A file with one of these is a video, and an error if it cannot be read. FFmpeg is asked about any other.
VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".mxf", ".ogv", ".gif"}
    | {".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg", ".y4m"}
)
_TEXT_SUFFIXES = frozenset({".txt", ".json", ".xml", ".csv", ".yaml", ".yml", ".md", ".srt", ".geojson"})
# FFmpeg also opens playlists, which lead to other files and hosts, and takes still images and text for video.
_NOT_CONTAINERS = {"concat", "hls", "dash", "imf", "sdp", "rtp", "rtsp", "sap", "lavfi", "image2", "image2pipe", "ico"}
_NOT_CONTAINERS |= {"tty", "bin", "xbin", "idf", "adf", "fits"}
CONTAINERS = ",".join(name for name in av.formats_available - _NOT_CONTAINERS if not name.endswith("_pipe"))
_UNFLAGGED_DAMAGE = re.compile(r"CRC mismatch|error y=")  # FFV1 and MJPEG only log it
_TRANSPORT_PACKET_BYTES = 188, 192, 204
_ORIENTATIONS = {(1, 0, 0, 1): 1, (-1, 0, 0, 1): 2, (-1, 0, 0, -1): 3, (1, 0, 0, -1): 4}  # by display matrix
_ORIENTATIONS |= {(0, 1, 1, 0): 5, (0, 1, -1, 0): 6, (0, -1, -1, 0): 7, (0, -1, 1, 0): 8}
_log_lock = threading.Lock()


@contextmanager
def _logged_errors() -> Iterator[list[tuple[int, str, str]]]:
    """Collect the errors that FFmpeg logs. Some containers report a cut in no other way."""
    with _log_lock:
        level = av.logging.get_level()
        skips_repeats = av.logging.get_skip_repeated()
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        try:
            with av.logging.Capture(local=False) as logs:
                yield logs
        finally:
            av.logging.set_level(level)
            av.logging.set_skip_repeated(skips_repeats)


def _pixels(frame: Any) -> np.ndarray:
    """Give a frame as grey or as RGB, at its own bit depth."""
    components = frame.format.components
    is_grey = len(components) <= 2 and not frame.format.has_palette
    bits = max(component.bits for component in components)
    if bits <= 8:
        return frame.to_ndarray(format="gray" if is_grey else "rgb24")
    if not is_grey:
        return frame.to_ndarray(format="rgb48le")
    return frame.to_ndarray() if len(components) == 1 else frame.to_ndarray(format="gray16le")


def _orientation(frame: Any) -> int:
    """Give the EXIF orientation that equals a frame's display matrix."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return 1
    turn = np.frombuffer(matrix, np.int32)[[0, 1, 3, 4]] / 2**16
    return _ORIENTATIONS.get(tuple(np.sign(turn.round()).astype(int).tolist()), 1)


def raster_of(frame: Any, name: Path | str) -> Raster:
    """Give a decoded frame as players show it."""
    return ArrayRaster(_pixels(frame), name).turned(_orientation(frame))


class Video:
    """An opened video. Iterate once for each frame's raster and its time in seconds from the start.

    It gives the first frame and then one in `every`. A damaged video gives all of those that can be decoded, and then
    raises an `InputError`.
    """

    def __init__(self, path: Path, every: int = 1) -> None:
        self.path = path
        self.every = every
        self._damage = ""
        try:
            self._file = path.open("rb")
        except OSError as error:
            raise InputError(f"{path} cannot be read as a video: {error.strerror}.") from error
        try:
            with _logged_errors() as logs:  # with no protocol allowed, FFmpeg can open nothing beside this file
                limits = dict(format_whitelist=CONTAINERS, protocol_whitelist="none")
                self._container: Any = av.open(self._file, "r", container_options=limits)
        except (av.FFmpegError, OSError) as error:
            self._file.close()
            raise InputError(f"{path} cannot be read as a video: it is damaged, cut off, or no video.") from error
        self.format_name = self._container.format.name
        self._hear(logs)
        streams = [x for x in self._container.streams.video if not x.disposition & av.stream.Disposition.attached_pic]
        if not streams or streams[0].codec_context is None:
            self.close()
            raise InputError(f"{path} cannot be read as a video: it is cut off, or has no pictures in a known codec.")
        self._stream = streams[0]
        self.stream_count = len(streams)
        self.rate = float(self._stream.average_rate or self._stream.guessed_rate or 25)
        aspect = self._stream.sample_aspect_ratio
        self.pixel_aspect = Fraction(aspect.numerator, aspect.denominator) if aspect else None
        seconds = (self._container.duration or 0) / av.time_base
        self.length = self._stream.frames or round(seconds * self.rate)  # an estimate, or 0

    def close(self) -> None:
        self._container.close()
        self._file.close()

    def _hear(self, logs: list[tuple[int, str, str]]) -> None:
        """Keep the container's first complaint. Decoders log harmless ones too, so their frames' flags count."""
        for _, source, message in logs:
            if source == self.format_name or _UNFLAGGED_DAMAGE.search(message):
                self._damage = self._damage or message.strip().rstrip(".")

    def _packets(self) -> Iterator[Any]:
        """Yield the stream's packets. The last one is empty or None, and flushes the decoder."""
        packets = self._container.demux(self._stream)
        while True:
            try:
                with _logged_errors() as logs:
                    packet = next(packets, None)
            except av.FFmpegError as error:
                self._damage = self._damage or str(error.strerror)
                yield None
                return
            self._hear(logs)
            if packet is None:
                return
            if packet.is_corrupt:
                self._damage = self._damage or "a packet is incomplete"
            yield packet

    def _decoded(self) -> Iterator[Any]:
        decoder = self._stream.codec_context
        decoder.thread_count = 1  # threads hide damaged frames, and the network needs the cores
        has_started = False
        for packet in self._packets():
            try:
                with _logged_errors() as logs:
                    frames = decoder.decode(packet)
            except av.FFmpegError as error:
                if has_started:  # a recording of a live stream may begin before its first key frame
                    self._damage = self._damage or str(error.strerror)
                continue
            self._hear(logs)
            for frame in frames:
                has_started = True
                if frame.is_corrupt:
                    self._damage = self._damage or "a frame is incomplete"
                yield frame

    def _ends_within_a_packet(self) -> bool:
        """FFmpeg drops the cut last packet of a transport stream without a word."""
        size = self.path.stat().st_size
        return self.format_name == "mpegts" and all(size % length for length in _TRANSPORT_PACKET_BYTES)

    def __iter__(self) -> Iterator[tuple[Raster, float]]:
        count = 0
        start = None
        time = -1 / self.rate
        for frame in self._decoded():
            if frame.pts is None:
                time += 1 / self.rate
            else:
                start = frame.pts if start is None else start
                time = float((frame.pts - start) * self._stream.time_base)
            if count % self.every == 0:
                yield raster_of(frame, self.path), time
            count += 1
        if self._ends_within_a_packet():
            self._damage = self._damage or "it ends within a packet"
        if self._damage or not count:
            cause = self._damage or "it has no frames"
            raise InputError(f"{self.path} is damaged or cut off ({cause}). {count} frames could be read.")


def is_video(path: Path) -> bool:
    """Whether a file has a video's suffix, or holds moving pictures that FFmpeg knows."""
    suffix = path.suffix.lower()
    if suffix in VIDEO_SUFFIXES or suffix in _TEXT_SUFFIXES:
        return suffix in VIDEO_SUFFIXES
    try:
        video = Video(path)
    except InputError:
        return False
    try:
        return video.format_name != "mjpeg" and bool(next(iter(video)))  # which is any file with a JPEG inside
    except InputError:
        return False
    finally:
        video.close()
