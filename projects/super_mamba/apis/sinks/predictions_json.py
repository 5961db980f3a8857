"""predictions.json, written so that a run that stops or fails loses neither its own boxes nor an earlier run's."""

import json
import os
from collections.abc import Iterator, Sequence
from heapq import merge
from io import FileIO
from pathlib import Path

from ...files import naming_when_full
from ...inference.predictor import Result
from ...outputs import OutputFolder, create_partial, keep_earlier
from .base import Job, Sink

NAME = "predictions.json"


class PredictionsSink(Sink):
    """Keeps one process's entries in predictions.partial.json, which is always valid JSON, with a line a frame."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.path: Path | None = None  # until there is something to keep
        self._file: FileIO | None = None
        self._end = 0  # where the closing bracket stands

    def add(self, result: Result) -> None:
        records = self.job.records(result)
        if not records:
            return
        if self._file is None:
            self.path, self._file = create_partial(self.job.out.path / NAME)
        text = (b"," if self._end else b"[") + json.dumps(records)[1:-1].encode() + b"\n]"
        self._file.seek(self._end)
        with naming_when_full(str(self.path)):
            written = 0
            while written < len(text):
                written += self._file.write(text[written:])
        self._end += len(text) - 1

    def __exit__(self, *error: object) -> None:
        """End the list after the last whole frame."""
        if self._file and self.path:
            with self._file:
                self._file.truncate(self._end)
                self._file.seek(self._end)
                if self._end:
                    self._file.write(b"]")
                    os.fsync(self._file.fileno())
            if not self._end:
                self.path.unlink()
                self.path = None


def _frames(part: Path) -> Iterator[bytes]:
    with part.open("rb") as file:
        yield from (line[1:] for line in file if line != b"]")


def publish_predictions(out: OutputFolder, parts: Sequence[Path], names: Sequence[str], is_whole: bool) -> list[str]:
    """Join the processes' parts into predictions.json, in the order of `names`, and give notes for the user.

    If some files failed, so that the new list is not whole, an earlier one is kept beside it.
    """
    places = {name: place for place, name in enumerate(names)}

    def place(frame: bytes) -> int:
        first_entry, _ = json.JSONDecoder().raw_decode(frame.decode())
        return places[first_entry["file_name"]]

    path = out.path / NAME
    with out.writing(path) as scratch:
        with scratch.open("wb") as file:
            frames = merge(*map(_frames, parts), key=place)
            file.write(b"[")
            file.writelines(b"," * bool(index) + line for index, line in enumerate(frames))
            file.write(b"]")
            file.flush()
            os.fsync(file.fileno())
        notes = [] if is_whole else keep_earlier(out, path, scratch)
    for part in parts:
        part.unlink()
    return notes
