"""The drone's position over a video, from the subtitles that DJI's drones write beside it."""

import re
from bisect import bisect_right
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError

MAX_BYTES = 500_000_000  # an hour at 30 frames a second is about 35 MB
MOST_SECONDS_OFF = 1.5  # older drones write a cue each second, from the first second on
_DECIMAL = r"\s*([-+]?\d+(?:\.\d+)?)"
_CLOCK = r"(\d+):(\d\d):(\d\d)[,.](\d+)"
_CUE = re.compile(rf"\s*{_CLOCK}\s*-->\s*{_CLOCK}")
_FIELDS = {
    name: re.compile(rf"\b{key}\s*:{_DECIMAL}", re.IGNORECASE)
    for name, key in dict(latitude="latitude", longitude="longt?itude", height="rel_alt", altitude="abs_alt").items()
}
_TUPLE = re.compile(rf"\b(?:GPS|RTK)\s*\({_DECIMAL}\s*,{_DECIMAL}\s*,{_DECIMAL}\s*(M?)\)")


class DronePosition(NamedTuple):
    latitude: float
    longitude: float
    height: float | None = None  # in metres above the take-off point
    altitude: float | None = None  # in metres above sea level


def _position(text: str) -> DronePosition | None:
    values = {name: float(found[1]) for name, pattern in _FIELDS.items() if (found := pattern.search(text))}
    if found := _TUPLE.search(text):  # the Matrice series puts a unit last and the latitude first
        names = ("latitude", "longitude") if found[4] else ("longitude", "latitude")
        values |= dict(zip(names, map(float, found.groups()[:2]), strict=True))
    latitude = values.get("latitude", 999)
    longitude = values.get("longitude", 999)
    has_fix = abs(latitude) <= 90 and abs(longitude) <= 180 and (latitude or longitude)
    return DronePosition(**values) if has_fix else None


def _seconds(hours: str, minutes: str, seconds: str, fraction: str) -> float:
    return 3600 * int(hours) + 60 * int(minutes) + float(f"{seconds}.{fraction}")


def flight_log_path(video: Path) -> Path | None:
    paths = (video.with_suffix(suffix) for suffix in (".SRT", ".srt", ".Srt"))
    return next((path for path in paths if path.is_file()), None)


class FlightLog:
    def __init__(self, path: Path) -> None:
        try:
            if path.stat().st_size > MAX_BYTES:
                raise InputError(f"{path} has over {MAX_BYTES:,} bytes, so the drone's positions are not read.")
            text = path.read_text("utf-8-sig", "replace")
        except OSError as error:
            raise InputError(f"{path} cannot be read: {error.strerror}.") from error
        cues: list[list] = []
        for line in text.splitlines():
            if found := _CUE.match(line):
                cues.append([_seconds(*found.groups()[:4]), _seconds(*found.groups()[4:]), []])
            elif cues:
                cues[-1][2].append(line)
        positions = ((start, end, _position(" ".join(lines))) for start, end, lines in cues)
        self._cues = sorted((cue for cue in positions if cue[2]), key=lambda cue: cue[0])
        if not self._cues:
            raise InputError(f"{path} has no positions in a form of DJI's, as UTF-8 text.")

    def at(self, time: float) -> DronePosition | None:
        """Give the position at a time of the video, or None if the drone had no fix then."""
        index = bisect_right(self._cues, time + 1e-3, key=lambda cue: cue[0])  # cues are rounded to milliseconds
        start, end, position = self._cues[max(index - 1, 0)]
        return position if start - MOST_SECONDS_OFF <= time <= end + MOST_SECONDS_OFF else None
