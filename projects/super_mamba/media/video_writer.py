"""Writing drawn frames as an H.264 video, which browsers play."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from ..errors import InputError

TICKS_A_SECOND = 90_000
MAX_SIDE = 16_384
_BT601 = 6  # FFmpeg's number for the matrix that it converts RGB with
_LIMITED_RANGE = 1
# Each second is a fragment that plays without the file's index. Closing the file makes an ordinary MP4 of them.
_IN_FRAGMENTS = dict(movflags="+hybrid_fragmented", frag_duration="1000000", flush_packets="1")


class VideoWriter:
    """Writes an MP4 file of the first frame's size. `rate` is the usual number of frames a second.

    With `is_live`, the file plays even if it is never closed.
    """

    def __init__(self, path: Path, rate: float, pixel_aspect: Fraction | None = None, is_live: bool = False) -> None:
        options = _IN_FRAGMENTS if is_live else dict(movflags="+faststart")
        self._container = av.open(f"file:{path}", "w", "mp4", container_options=options)
        usual_rate = Fraction(min(max(rate, 0.01), 1000)).limit_denominator(1001)
        self._stream: Any = self._container.add_stream("libx264", usual_rate, dict(preset="superfast", crf="20"))
        self._stream.time_base = Fraction(1, TICKS_A_SECOND)
        encoder = self._stream.codec_context
        encoder.time_base = self._stream.time_base
        encoder.pix_fmt = "yuv420p"
        encoder.colorspace = _BT601
        encoder.color_range = _LIMITED_RANGE
        encoder.max_b_frames = 0  # so that a frame lasts until the next one's time, however uneven the times are
        if pixel_aspect:
            encoder.sample_aspect_ratio = pixel_aspect
        self._rate = rate
        self._frame_ticks = max(round(TICKS_A_SECOND / rate), 1)
        self._last_tick: int | None = None
        self._lost_ticks = 0

    def add(self, pixels: np.ndarray, time: float) -> None:
        """Add an RGB frame, to be shown `time` seconds from the start."""
        height, width = pixels.shape[:2]
        even = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)  # as the codec needs
        tick = round(time * TICKS_A_SECOND)
        on_the_beat = round(round(time * self._rate) / self._rate * TICKS_A_SECOND)
        # Matroska rounds times to milliseconds, which would make an even rate uneven.
        tick = self._lost_ticks + (on_the_beat if abs(on_the_beat - tick) < TICKS_A_SECOND / 1000 else tick)
        if self._last_tick is None:
            if max(even.shape) > MAX_SIDE:
                raise InputError(f"H.264 takes no side over {MAX_SIDE:,} pixels.")
            self._stream.codec_context.height, self._stream.codec_context.width = even.shape[:2]
        elif tick <= self._last_tick:  # the source's clock started anew, as in joined recordings
            self._lost_ticks += self._last_tick + self._frame_ticks - tick
            tick = self._last_tick + self._frame_ticks
        frame = av.VideoFrame.from_ndarray(np.asarray(even, np.uint8), format="rgb24")
        frame.pts = tick
        frame.time_base = Fraction(1, TICKS_A_SECOND)
        self._mux(frame)
        self._last_tick = tick

    def _mux(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._frame_ticks  # only the last frame keeps it
            self._container.mux(packet)

    def close(self) -> None:
        try:
            if self._last_tick is not None:
                self._mux(None)
        finally:
            self._container.close()
