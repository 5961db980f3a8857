"""tracks.csv, with a row for each object, and contact sheets of their best views."""

import csv
import io
import os
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from heapq import merge
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ...files import naming_when_full
from ...inference.predictor import Result
from ...labels.table import as_text, csv_bytes
from ...media.flight_log import DronePosition, FlightLog, flight_log_path
from ...outputs import OutputFolder, create_partial, keep_earlier
from ...visualization.contact_sheet import SHEET_LENGTH, Tile, contact_sheet, crop_around
from ...visualization.saving import save_picture
from .base import Job, Sink

NAME = "tracks.csv"
SECONDS_BETWEEN_WRITES = 2
LONE_PHOTOS = (
    "Some images are not among numbered frames, such as a_001.jpg, a_002.jpg, so their objects have no tracks."
)
COLUMNS = [
    "file_name", "track_id", "category_name", "first_frame", "last_frame", "first_time", "last_time", "detections",
    "best_score", "best_frame", "best_time", "left", "top", "width", "height",
    *(f"drone_{name}" for name in DronePosition._fields),
]  # fmt: skip


@dataclass
class _Track:
    label: int
    first: dict[str, Any]  # these three are frames' facts
    last: dict[str, Any]
    best: dict[str, Any]
    detections: int = 0
    score: float = -1
    box: Sequence[float] = ()
    crop: Any = None


def _moment(facts: dict) -> str:
    if "time" not in facts:
        return f"frame {facts.get('frame', 0)}"
    minutes, tenths = divmod(round(10 * facts["time"]), 600)
    return f"{minutes // 60}:{minutes % 60:02d}:{tenths / 10:04.1f}"


class TracksSink(Sink):
    """Keeps one process's rows in tracks.partial.csv. Those of tracks that are still open stand last, and change."""

    def __init__(self, job: Job, draw: bool) -> None:
        super().__init__(job)
        self.path: Path | None = None  # until there is something to keep
        self.counts: Counter[str] = Counter()
        self._draw = draw
        self._file: Any = None
        self._end = 0  # of the rows that are final
        self._written_time = time.monotonic()
        self._sequence = -1
        self._log: FlightLog | None = None
        self._open: dict[int, _Track] = {}
        self._final_rows: list[list] = []
        self._tiles: list[Tile] = []
        self._sheet_count = 0

    def _begin(self, result: Result) -> None:
        self._end_sequence()
        self._sequence = self.job.sequences[result.source]
        self._log = None
        self._sheet_count = 0
        if not result.frame.facts() and LONE_PHOTOS not in self.job.notes:
            self.job.notes.append(LONE_PHOTOS)
        if result.frame.position and (path := flight_log_path(self.job.files[result.source])):
            try:
                self._log = FlightLog(path)
            except InputError as error:
                self.job.notes.append(str(error))

    def add(self, result: Result) -> None:
        if self.job.sequences[result.source] != self._sequence:
            self._begin(result)
        facts = dict(result.frame.facts(), file_name=self.job.names[result.source])
        found = result.detections[result.detections.track_ids > 0]
        columns = found.track_ids, found.labels, found.scores.round(5), found.coco_boxes.round(2)
        for number, label, score, box in zip(*(column.tolist() for column in columns), strict=True):
            track = self._open.get(number) or self._open.setdefault(number, _Track(label, facts, facts, facts))
            track.last = facts
            track.detections += 1
            if score > track.score:
                crop = crop_around(result.frame.view, np.array(box)) if self._draw else None
                self._open[number] = replace(track, best=facts, score=score, box=box, crop=crop)
        self._close(self._open.keys() - result.open_ids)
        if time.monotonic() - self._written_time > SECONDS_BETWEEN_WRITES:
            self._write()

    def _row(self, number: int, track: _Track) -> list:
        names = map(as_text, (track.best["file_name"], self.job.profile.classes[track.label]))
        ends = [facts.get(key) for key in ("frame", "time") for facts in (track.first, track.last)]
        best = track.score, track.best.get("frame"), track.best.get("time"), *track.box
        position = self._log.at(track.best["time"]) if self._log and "time" in track.best else None
        return [next(names), number, next(names), *ends, track.detections, *best, *(position or [None] * 4)]

    def _close(self, numbers: Iterable[int]) -> None:
        for number in sorted(numbers):
            track = self._open.pop(number)
            name = self.job.profile.classes[track.label]
            self.counts[name] += 1
            self._final_rows.append(self._row(number, track))
            if self._draw:
                self._tiles.append(Tile(number, name, f"{_moment(track.best)}  {track.score:.0%}", track.crop))
            if len(self._tiles) == SHEET_LENGTH:
                self._write_sheet()

    def _sheet_path(self, number: int) -> Path:
        return self.job.out.path / f"{self.job.sequence_names[self._sequence]}.tracks{number if number > 1 else ''}.jpg"

    def _write_sheet(self) -> None:
        self._sheet_count += 1
        save_picture(contact_sheet(self._tiles), self._sheet_path(self._sheet_count), self.job.out)
        self._tiles = []

    def _end_sequence(self) -> None:
        self._close(list(self._open))
        if self._tiles:
            self._write_sheet()
        while (
            self._draw and self._sequence >= 0 and self.job.out.wrote(path := self._sheet_path(self._sheet_count + 1))
        ):
            path.unlink()  # an earlier run's, which had more
            self._sheet_count += 1

    def _write(self) -> None:
        self._written_time = time.monotonic()
        if not (self._final_rows or self._open):
            return
        if self._file is None:
            self.path, file = create_partial(self.job.out.path / NAME)
            self._file = io.BufferedWriter(file)
            self._final_rows.insert(0, COLUMNS)
        with naming_when_full(str(self.path)):
            self._file.seek(self._end)
            self._end += self._file.write(csv_bytes(self._final_rows))
            self._final_rows = []
            self._file.write(csv_bytes(self._row(*item) for item in self._open.items()))
            self._file.truncate()

    def __exit__(self, *error: object) -> None:
        try:
            self._end_sequence()
        finally:
            self._write()
            if self._file:
                os.fsync(self._file.fileno())
                self._file.close()


def publish_tracks(out: OutputFolder, parts: Sequence[Path], job: Job, is_whole: bool) -> list[str]:
    """Join the processes' parts into tracks.csv, by sequence and then by id, and give notes for the user."""
    places = {csv_bytes([[as_text(name)]]): sequence for name, sequence in zip(job.names, job.sequences, strict=True)}

    def place(row: list[str]) -> tuple[int, int]:
        return places[csv_bytes([row[:1]])], int(row[1])

    tables = (list(csv.reader(io.StringIO(part.read_bytes().decode(), newline="")))[1:] for part in parts)
    with out.writing(out.path / NAME) as scratch:
        scratch.write_bytes(csv_bytes([COLUMNS, *merge(*(sorted(table, key=place) for table in tables), key=place)]))
        notes = [] if is_whole else keep_earlier(out, out.path / NAME, scratch)
    for part in parts:
        part.unlink()
    return notes
