"""Live sources: network streams through FFmpeg, and cameras through OpenCV.

An address may hold a password anywhere, so nothing but the call that opens it is given it. All else uses `name`.
"""

import logging
import re
import threading
import time
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2

from ..errors import InputError
from .rasters import ArrayRaster, Raster
from .videos import CONTAINERS, raster_of

PATIENCE = 30.0  # seconds to go on trying after a break
SILENCE = 5.0  # seconds without data that count as a break
SECONDS_BETWEEN_TRIES = 0.5
_URL = re.compile(r"(rtsps?|rtmps?|https?)://", re.IGNORECASE)
_CAMERA = re.compile(r"\d{1,2}|/dev/(video\d+|v4l/.+)")
_OPTIONS = dict(
    format_whitelist=f"{CONTAINERS},rtsp",  # no playlists
    protocol_whitelist="rtsp,rtsps,rtp,rtmp,rtmps,http,https,httpproxy,tcp,tls",
    rtsp_transport="tcp",  # a lost packet would smear the picture until the next key frame
    analyzeduration="500000",
)
logger = logging.getLogger("super_mamba")


class _Arrival(NamedTuple):
    raster: Callable[[], Raster]  # a frame that is dropped is never converted
    time: float | None  # a recording's own; live frames go by the clock


def is_live(source: Any) -> bool:
    """Whether a source is a stream's URL, a camera's device, or a camera's number that is no file's name."""
    text = str(source) if isinstance(source, str | int | Path) else ""
    return bool(_URL.match(text) or (_CAMERA.fullmatch(text) and not (text.isdecimal() and Path(text).exists())))


def _public_name(address: str) -> str:
    """Give a URL's scheme, host and port. Cameras also take passwords in the path and in the query."""
    scheme, is_url, rest = address.partition("://")
    if not is_url:
        return f"camera {address}"
    authority = re.split(r"[/?#]", rest)[0]
    is_clear = "@" not in rest[len(authority) :]  # or else a password may have ended the host early
    return f"{scheme}://{authority.rpartition('@')[2]}" if is_clear else f"{scheme} stream"


class LiveSource:
    """Reads in a thread of its own, and gives only the latest frame, so that a slow reader stays current.

    After a break it connects again, for up to `patience` seconds. A URL of a whole file gives every frame, once.
    """

    def __init__(self, address: str | int | Path, patience: float = PATIENCE) -> None:
        self._address = str(address)
        self.name = _public_name(self._address)
        self.patience = patience
        self.rate = 25.0
        self.dropped = 0
        self._latest: tuple[_Arrival, int, float] | None = None
        self._changed = threading.Condition()
        self.is_stopped = False
        self._is_recording = False
        self._has_ended = False
        self._failure = ""

    def stop(self) -> None:
        """End the frames as if the source had. A signal's handler may call it."""
        self.is_stopped = True

    def _stream_frames(self) -> Generator[_Arrival, None, None]:
        scheme, separator, rest = self._address.partition("://")
        with av.open(scheme.lower() + separator + rest, container_options=_OPTIONS, timeout=(10, SILENCE)) as container:
            if not container.streams.video:
                raise OSError(0, "it has no video")
            stream = container.streams.video[0]
            self.rate = float(stream.average_rate or stream.guessed_rate or self.rate)
            self._is_recording = (container.size or 0) > 0 or (
                container.format.name == "rtsp" and bool(container.duration)
            )
            for packet in container.demux(stream):
                try:
                    frames = packet.decode()
                except av.FFmpegError:
                    if self._is_recording:
                        raise
                    continue  # a live stream begins between key frames, and may lose packets
                for frame in frames:
                    yield _Arrival(partial(raster_of, frame, self.name), frame.time if self._is_recording else None)

    def _camera_frames(self) -> Generator[_Arrival, None, None]:
        camera = cv2.VideoCapture(int(self._address) if self._address.isdecimal() else self._address)
        try:
            self.rate = max(camera.get(cv2.CAP_PROP_FPS), 0) or self.rate
            while (result := camera.read())[0]:
                pixels = result[1]
                yield _Arrival(partial(ArrayRaster, pixels[..., ::-1] if pixels.ndim == 3 else pixels, self.name), None)
        finally:
            camera.release()
        raise OSError(0, "it gives no frames")

    def _hand_over(self, arrival: _Arrival, number: int, seconds: float) -> None:
        with self._changed:
            while self._is_recording and self._latest and not self.is_stopped:
                self._changed.wait(0.1)
            self.dropped += self._latest is not None and not self._is_recording
            self._latest = arrival, number, seconds
            self._changed.notify_all()

    def _receive(self) -> None:
        """Hand over frames until the source is stopped, or has been silent for too long."""
        connect = self._stream_frames if _URL.match(self._address) else self._camera_frames
        count = 0
        start = last_frame = 0.0
        while not self.is_stopped:
            count_before = count
            cause = ""
            try:
                with closing(connect()) as arrivals:
                    for arrival in arrivals:
                        last_frame = time.monotonic()
                        now = last_frame if arrival.time is None else arrival.time
                        start = start if count else now
                        self._hand_over(arrival, count, now - start)
                        count += 1
                        if self.is_stopped:
                            return
            except (av.FFmpegError, OSError) as error:  # its own text has the address
                cause = "it does not answer" if isinstance(error, av.error.ExitError) else str(error.strerror)
            if not count or self._is_recording:
                self._failure = f"{self.name} cannot be read: {cause or 'it has no frames'}." * bool(cause or not count)
                return
            if count > count_before:
                logger.warning(f"{self.name} has stopped. Trying again for up to {self.patience:g} s.")
            if time.monotonic() - last_frame > self.patience:
                logger.warning(f"{self.name} did not come back, so the run ends.")
                return
            time.sleep(SECONDS_BETWEEN_TRIES)

    def _run(self) -> None:
        try:
            self._receive()
        except Exception as error:  # a thread's traceback could show the address
            self._failure = f"{self.name} cannot be read ({type(error).__name__})."
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    def frames(self, every: int = 1) -> Generator[tuple[Raster, int, float], None, None]:
        """Yield each frame with its number among all that came, and its time. They are at least `every` apart."""
        reader = threading.Thread(target=self._run, daemon=True)
        reader.start()
        wanted = 0
        try:
            while not self.is_stopped:
                with self._changed:
                    self._changed.wait_for(lambda: self._latest or self._has_ended, 0.1)
                    latest = self._latest
                    self._latest = None
                    self._changed.notify_all()
                    if latest is None and self._has_ended:
                        break
                if latest and latest[1] >= wanted:
                    arrival, number, seconds = latest
                    wanted = number + every
                    yield arrival.raster(), number, seconds
        finally:
            self.stop()
            reader.join(1)  # it ends with its next frame; on a silent connection it is left to time out
            if self.dropped:
                logger.warning(f"Dropped {self.dropped} frames of {self.name}, to stay current.")
        if self._failure:
            raise InputError(self._failure)
